//! Labels of any type: one binomial process for each class against the rest, or a single one for two classes.

use std::fmt::{self, Debug, Display};
use std::ops::ControlFlow;

use ndarray::{Array1, Array2, ArrayView2, Axis};

use crate::core::parallel;
use crate::error::{Error, Result, ensure_count};
use crate::input::{AsPoints, ensure_points};
use crate::likelihood::{Binomial, Likelihood, Size};
use crate::model::{Assumptions, GaussianProcess, Observations, Progress};
use crate::parameter::Parameter;

/// The probability of each of two or more classes at any point.
///
/// Each class has a latent process that tells it from the rest, with parameters of its own, and their chances are
/// scaled to add up to 1. Like a [`GaussianProcess`] it is immutable, takes raw data, and carries its uncertainty.
///
/// ```
/// use gaussian_process::Classifier;
///
/// let celsius = [-9.0, -6.0, -4.0, -1.0, 2.0, 3.0, 7.0, 12.0];
/// let fell = ["snow", "snow", "snow", "snow", "rain", "rain", "rain", "rain"];
/// let classifier = Classifier::default().fit(&celsius, &fell)?;
/// assert_eq!(classifier.classes(), ["rain", "snow"]);
/// assert_eq!(classifier.predict(&[-5.0, 6.0])?, ["snow", "rain"]);
/// assert!(classifier.probabilities(&[-5.0])?[[0, 1]] > 0.8);
/// # Ok::<(), gaussian_process::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "fitting returns a new classifier, and leaves the old one as it was"]
pub struct Classifier<L> {
    pub(crate) prior: GaussianProcess,
    pub(crate) classes: Vec<L>,
    /// Each holds every row, with the target 1 in its own class.
    pub(crate) processes: Vec<GaussianProcess>,
}

impl<L> Default for Classifier<L> {
    /// From the [default](GaussianProcess::default) process.
    fn default() -> Self {
        Self::new(GaussianProcess::default())
    }
}

impl<L> Classifier<L> {
    /// With the kernel, the mean and the solver of this process. The link is its own if its likelihood is
    /// [`Binomial`], and otherwise the probit. Its noise and its observations play no part.
    pub fn new(prior: GaussianProcess) -> Self {
        let given = &*prior.assumptions;
        let link = given.likelihood.clone().filter(|law| law.size() == Some(Size::Trials));
        let likelihood = Some(link.unwrap_or_else(|| Binomial::probit().to_law().0));
        let (noise, own_share, own_noises, uncertainty) = (Parameter::fixed(0.0), None, Vec::new(), None);
        let prior = GaussianProcess::prior(Assumptions {
            likelihood,
            noise,
            own_share,
            own_noises,
            uncertainty,
            ..given.clone()
        });
        Self { prior, classes: Vec::new(), processes: Vec::new() }
    }

    /// The classes that it has seen, in ascending order.
    pub fn classes(&self) -> &[L] {
        &self.classes
    }

    /// The latent process of each class, for its parameters, evidence or slopes. Two classes have only the second's.
    pub fn processes(&self) -> &[GaussianProcess] {
        &self.processes
    }

    /// One row for each point, and one column for each of the [`classes`](Self::classes).
    ///
    /// # Errors
    /// If it has no rows yet, a coordinate is not finite, or the number of columns is wrong.
    pub fn probabilities(&self, x: &(impl AsPoints + ?Sized)) -> Result<Array2<f64>> {
        let x = x.as_points()?;
        combined(&self.processes, self.classes.len(), &|process| process.predict_observations(&x.view()))
    }

    /// The [`probabilities`](Self::probabilities) of each row's point, from all the other rows.
    ///
    /// # Errors
    /// If it has no rows yet.
    pub fn leave_one_out(&self) -> Result<Array2<f64>> {
        combined(&self.processes, self.classes.len(), &GaussianProcess::leave_one_out)
    }

    /// The index of each row's class.
    fn codes(&self) -> Vec<usize> {
        let (first, mut codes) = (self.classes.len() - self.processes.len(), vec![0; self.row_count()]);
        for (index, rows) in self.processes.iter().filter_map(GaussianProcess::observations).enumerate() {
            codes.iter_mut().zip(rows.y()).filter(|(_, y)| **y == 1.0).for_each(|(code, _)| *code = first + index);
        }
        codes
    }

    fn row_count(&self) -> usize {
        self.processes.first().map_or(0, GaussianProcess::observation_count)
    }
}

impl<L: Ord + Clone> Classifier<L> {
    /// Adds the labelled points, which may bring new classes, then learns every free parameter from all that it holds.
    ///
    /// # Errors
    /// Unless there is one label for each point, and as for [`GaussianProcess::fit`].
    pub fn fit<'a>(&self, x: &(impl AsPoints + ?Sized), labels: impl IntoIterator<Item = &'a L>) -> Result<Self>
    where
        L: 'a,
    {
        self.add(x.as_points()?.view(), labels.into_iter().collect(), &mut |rows| {
            let flops = rows.first().filter(|rows| rows.len() < 1000).map_or(0, |_| usize::MAX);
            let prior = &self.prior;
            parallel::map(if rows.len() > 1 { flops } else { 0 }, rows, |rows| prior.fit_to(&rows))
                .into_iter()
                .collect()
        })
    }

    /// As [`fit`](Self::fit), with the callback of [`GaussianProcess::fit_with`], which hears of one class after another.
    ///
    /// # Errors
    /// As for `fit`.
    pub fn fit_with<'a>(
        &self,
        x: &(impl AsPoints + ?Sized),
        labels: impl IntoIterator<Item = &'a L>,
        mut on_progress: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Self>
    where
        L: 'a,
    {
        self.add(x.as_points()?.view(), labels.into_iter().collect(), &mut |rows| {
            rows.iter().map(|rows| self.prior.fit_to_with(rows, &mut on_progress)).collect()
        })
    }

    /// The likeliest class at each point.
    ///
    /// # Errors
    /// As for [`probabilities`](Self::probabilities).
    pub fn predict(&self, x: &(impl AsPoints + ?Sized)) -> Result<Vec<L>> {
        let likeliest =
            |row: ndarray::ArrayView1<f64>| (0..row.len()).fold(0, |best, k| if row[k] > row[best] { k } else { best });
        Ok(self.probabilities(x)?.rows().into_iter().map(|row| self.classes[likeliest(row)].clone()).collect())
    }

    fn add(
        &self,
        x: ArrayView2<f64>,
        labels: Vec<&L>,
        fit: &mut dyn FnMut(Vec<Observations>) -> Result<Vec<GaussianProcess>>,
    ) -> Result<Self> {
        ensure_count(
            "the number of labels",
            labels.len(),
            x.nrows(),
            "one for each row of x, whose rows are the points",
        )?;
        let earlier: Vec<&L> = self.codes().into_iter().map(|code| &self.classes[code]).collect();
        let labels = [earlier, labels].concat();
        let mut classes = labels.clone();
        classes.sort_unstable();
        classes.dedup();
        let codes: Vec<usize> = labels.iter().map(|label| classes.partition_point(|class| class < label)).collect();
        let processes = fit(against_the_rest(self.processes.first(), x, &codes, classes.len())?)?;
        Ok(Self { prior: self.prior.clone(), classes: classes.into_iter().cloned().collect(), processes })
    }
}

/// The rows of each process: those of an `earlier` one, and then `x`.
fn against_the_rest(
    earlier: Option<&GaussianProcess>,
    x: ArrayView2<f64>,
    codes: &[usize],
    classes: usize,
) -> Result<Vec<Observations>> {
    ensure_points("x", x, earlier.and_then(GaussianProcess::input_columns))?;
    if classes > 2 && 2 * classes > codes.len() + 20 {
        let reason =
            format!("{classes} of the {} labels differ; for measured values, fit a `GaussianProcess`", codes.len());
        return Err(Error::unsupported("classify", reason));
    }
    let later = Observations::new(&x, &vec![0.0; x.nrows()])?;
    let all = earlier
        .map(|process| Ok::<_, Error>(process.with_rows(&later)?.unwrap_or_else(|| process.observations.clone())));
    let points = all.transpose()?.and_then(|all| all.joined()).map_or(later.x, |all| all.x.clone());
    let of_class = |class: usize| {
        Observations::plain(points.clone(), Vec::from_iter(codes.iter().map(|code| f64::from(*code == class))).into())
    };
    Ok((usize::from(classes == 2)..classes).map(of_class).collect())
}

/// The probabilities of so many classes, from each process's distribution of readings.
fn combined(
    processes: &[GaussianProcess],
    classes: usize,
    ask: &dyn Fn(&GaussianProcess) -> Result<crate::Prediction>,
) -> Result<Array2<f64>> {
    let mut columns: Vec<Array1<f64>> = Vec::new();
    for readings in processes.iter().map(ask) {
        let (readings, targets) = (readings?, usize::from(classes != 2)..2);
        for y in targets {
            // Through the logarithm, a small chance keeps its digits.
            columns.push(readings.log_density(&vec![y as f64; readings.mean.len()])?.exp() + f64::MIN_POSITIVE);
        }
    }
    let first =
        columns.first().ok_or_else(|| Error::unsupported("classify", "there are no classes yet; call `fit`"))?;
    let chances = Array2::from_shape_fn((first.len(), classes), |(point, class)| columns[class][point]);
    Ok(&chances / &chances.sum_axis(Axis(1)).insert_axis(Axis(1)))
}

/// Each class with its process.
impl<L: Debug> Display for Classifier<L> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "classes {:?}, from {} rows", self.classes, self.row_count())?;
        let mut pairs = self.classes[self.classes.len() - self.processes.len()..].iter().zip(&self.processes);
        pairs.try_for_each(|(class, process)| write!(formatter, "\n\n{class:?} against the rest\n{process}"))
    }
}

impl<L: Debug> Debug for Classifier<L> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Classifier")
            .field("classes", &self.classes)
            .field("processes", &self.processes)
            .finish()
    }
}
