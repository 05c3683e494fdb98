//! Pictures that show whether a model is right: its leave-one-out residuals, and its variogram.

use ndarray::{Array1, ArrayView1, array};
use rand::rngs::StdRng;
use rand::seq::index;
use rand::{RngExt, SeedableRng};

use super::axis::Axis;
use super::marks::Layer;
use super::{Plot, points};
use crate::error::{Error, Result};
use crate::kernel::{EARTH_RADIUS, Kernel};
use crate::model::{GaussianProcess, Observations, Prediction};

/// The size of one panel among many, and how many are in a row.
const SMALL: [u32; 2] = [380, 280];
const IN_A_ROW: usize = 3;
/// The most rows whose pairs make a variogram.
const MOST_ROWS: usize = 2000;
const LAGS: usize = 15;

impl GaussianProcess {
    /// Checks of the model against its own rows, each predicted from the others by
    /// [`leave_one_out`](Self::leave_one_out): predicted against observed, a quantile plot of the residuals, and the
    /// residuals against each column. A residual is the normal quantile of the probability below its target, so under
    /// any likelihood those of a right model are standard normal, with no pattern. They end at about ±8.
    ///
    /// ```
    /// use gaussian_process::GaussianProcess;
    ///
    /// let gp = GaussianProcess::default().fit(&[0.0, 1.0, 2.0, 3.0], &[0.1, 0.9, 1.1, 0.2])?;
    /// assert!(gp.plot_diagnostics()?.column_names(&["depth"]).to_string().contains("depth"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no observations, or as for `leave_one_out`.
    pub fn plot_diagnostics(&self) -> Result<Plot> {
        let (rows, left_out) = (self.rows_for("plot diagnostics")?, self.leave_one_out()?);
        let residuals = normal_scores(&left_out, rows.y())?;
        let covered = format!("{:.0}% inside their 95% band", 100.0 * left_out.coverage(&rows.y(), 0.95)?);
        let mut plots = vec![
            against_diagonal(left_out.mean.view(), rows.y())?
                .labels("predicted from the others", "observed")
                .title(&covered),
            quantile_plot(residuals.to_vec())?.labels("normal quantile", "residual"),
        ];
        for (column, x) in rows.x().columns().into_iter().enumerate() {
            let Axis { low, high } = Axis::around(x.iter().copied(), 0.02);
            let [below, level, above] = [-1.96, 0.0, 1.96].map(|height| vec![[low, height], [high, height]]);
            let plot =
                Plot::new().with(Layer::Band([below, above])).with(Layer::Guide(level)).observations(&x, &residuals)?;
            plots.push(plot.labels("", "residual").along([Some(column), None]));
        }
        Ok(small_multiples(plots))
    }

    /// The empirical variogram under the model's. For pairs of rows at about one distance, the first is half the mean
    /// squared difference of their targets less the prior mean, and the second is what the kernel and the noise expect of
    /// those same pairs. So it suits any kernel. It takes up to 2,000 rows, and reaches a third of their extent.
    /// It is of the transformed targets under a warp, and over kilometres of chord on a sphere.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, ndarray::Array1};
    ///
    /// let x = Array1::linspace(0.0f64, 30.0, 60);
    /// assert!(GaussianProcess::default().fit(&x, &x.sin())?.plot_variogram()?.to_string().contains("semivariance"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no observations, or they are labels, counts or several outputs.
    pub fn plot_variogram(&self) -> Result<Plot> {
        if self.is_linked() || self.mean().outputs.is_some() {
            let reason =
                "labels, counts and several outputs are not in the units of the kernel; use `plot_diagnostics`";
            return Err(Error::unsupported("plot a variogram", reason));
        }
        let latent = self.latent();
        let rows = latent.rows_for("plot a variogram")?;
        let rows = rows.select(&some_of(rows.len(), MOST_ROWS));
        let residuals = &rows.y() - Array1::from(self.mean().evaluate(rows.x(), &[])?.swap_remove(0));
        let covariance = self.kernel().covariance(&rows.x())?;
        let (places, pairs) = (self.places(&rows), || (0..rows.len()).flat_map(|i| (0..i).map(move |j| (i, j))));
        let distance = |(i, j): (usize, usize)| places.iter().map(|x| (x[i] - x[j]).powi(2)).sum::<f64>().sqrt();
        let noise = latent.predict_observations(&rows.x())?.variance - latent.predict(&rows.x())?.variance;
        let variance = |i: usize| covariance[[i, i]] + noise[i] + rows.known_noise_of(i);

        // For each lag: the number of pairs, and the sums of their distances, semivariances and expected semivariances.
        let (reach, mut sums) = (pairs().map(distance).fold(0.0, f64::max) / 3.0, [[0.0; 4]; LAGS]);
        for (i, j) in pairs() {
            let (distance, expected) = (distance((i, j)), variance(i).midpoint(variance(j)) - covariance[[i, j]]);
            if let Some(sums) = sums.get_mut((distance / reach * LAGS as f64) as usize) {
                let terms = [1.0, distance, 0.5 * (residuals[i] - residuals[j]).powi(2), expected];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        }
        let [distances, observed, expected]: [Vec<f64>; 3] =
            [1, 2, 3].map(|term| sums.iter().filter(|sums| sums[0] > 0.0).map(|sums| sums[term] / sums[0]).collect());
        let plot = Plot::new().observations(&distances, &observed)?.line("model", &distances, &expected)?;
        Ok(plot.labels("distance", "semivariance").size(600, 360).each(|panel| panel.heights.push(0.0)))
    }

    /// The coordinates between which distances are measured: those in space of a sphere, or else the columns that are read.
    fn places(&self, rows: &Observations) -> Vec<Array1<f64>> {
        let x = rows.x();
        let Some(part) = self.parts_of("").find(|part| part.built_in().is_some_and(|kernel| kernel.is_on_sphere))
        else {
            return self.columns_read("").into_iter().map(|column| x.column(column).to_owned()).collect();
        };
        let [east, north] = [0, 1].map(|axis| x.column(part.columns_of(x.ncols())[axis]).to_radians());
        [east.cos() * north.cos(), east.sin() * north.cos(), north.sin()].map(|unit| EARTH_RADIUS * unit).into()
    }

    /// The rows that are not slopes, if there are any.
    pub(super) fn values(&self) -> Option<Observations> {
        self.observations().map(|rows| rows.values()).filter(|rows| !rows.is_empty())
    }

    pub(super) fn rows_for(&self, action: &str) -> Result<Observations> {
        self.values().ok_or_else(|| Error::unsupported(action, "there are no observations; call `fit` first"))
    }
}

/// Only the first has a legend, if it needs one.
pub(super) fn small_multiples(plots: Vec<Plot>) -> Plot {
    let mut grid = Plot::grid(plots, IN_A_ROW).size(SMALL[0], SMALL[1]);
    grid.panels.iter_mut().skip(1).for_each(|panel| panel.has_legend = false);
    grid
}

/// At most `most` of the indices below `count`, in order, and the same each time.
pub(super) fn some_of(count: usize, most: usize) -> Vec<usize> {
    let mut chosen = index::sample(&mut StdRng::seed_from_u64(0), count, count.min(most)).into_vec();
    chosen.sort_unstable();
    chosen
}

/// A whole number has a range of probabilities, from which one is drawn (Dunn and Smyth, 1996).
fn normal_scores(prediction: &Prediction, y: ArrayView1<f64>) -> Result<Array1<f64>> {
    let mut rng = StdRng::seed_from_u64(0);
    let score = |(row, y): (usize, &f64)| {
        let [least, most] = [*y, y.next_down()].map(|value| prediction.exceedance_at(row, value));
        normal_quantile(1.0 - least - rng.random::<f64>() * (most - least))
    };
    y.iter().enumerate().map(score).collect()
}

fn normal_quantile(probability: f64) -> Result<f64> {
    Ok(Prediction::new(array![0.0], array![1.0])?.quantile(probability.clamp(1e-15, 1.0 - 1e-15))?[0])
}

fn against_diagonal(x: ArrayView1<f64>, y: ArrayView1<f64>) -> Result<Plot> {
    let Axis { low, high } = Axis::around(x.iter().copied(), 0.02);
    Ok(Plot::new().with(Layer::Observed(points(x, y)?)).with(Layer::Guide(vec![[low; 2], [high; 2]])))
}

/// The sorted residuals against the normal quantiles at (i + ½)/n. Towards the middle they merge, and ever more are skipped.
fn quantile_plot(mut residuals: Vec<f64>) -> Result<Plot> {
    residuals.sort_by(f64::total_cmp);
    let count = residuals.len();
    let next = |rank: &usize| Some(rank + 1 + (*rank).min(count - rank) / 100).filter(|next| *next < count);
    let pair = |rank: usize| Ok((normal_quantile((rank as f64 + 0.5) / count as f64)?, residuals[rank]));
    let (expected, found): (Vec<f64>, Vec<f64>) =
        std::iter::successors(Some(0), next).map(pair).collect::<Result<_>>()?;
    against_diagonal(expected[..].into(), found[..].into())
}
