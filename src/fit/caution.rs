//! With few rows for each parameter the evidence peaks by chance, at values whose intervals are far too narrow. Weak
//! priors then keep the search from extremes, and the variances are widened afterwards. Both fade as rows are added.

use super::slot::Kind;
use super::space::Space;
use super::starts::Starts;

/// From this many rows for each free parameter on, the evidence alone decides.
const AMPLE: f64 = 5.0;

pub(super) struct Caution {
    pulls: Vec<Pull>,
    /// Like n/(n − p) in least squares, this makes up for what the parameters took from the residuals.
    widening: f64,
}

/// A prior that is normal in the logarithm of a value, with a precision on each side of its centre.
struct Pull {
    index: usize,
    centre: f64,
    below: f64,
    above: f64,
}

impl Caution {
    /// Nothing with ample rows, without a length scale to learn, or if the user guides the fit by bounds or priors.
    pub(super) fn new(space: &Space, starts: &Starts) -> Option<Self> {
        let free = || space.slots.iter().enumerate().filter(|(_, slot)| !slot.parameter.is_fixed);
        let rows = starts.survey.residuals.len() as f64;
        let per_parameter = rows / free().count() as f64;
        let is_guided = free().any(|(_, slot)| !slot.parameter.is_unconstrained());
        if per_parameter >= AMPLE || is_guided || free().all(|(_, slot)| slot.kind != Kind::Length) {
            return None;
        }
        let strength = 1.0 - per_parameter / AMPLE;
        let pull = |index, centre: f64, std_devs: [f64; 2]| {
            let [below, above] = std_devs.map(|std_dev| strength / std_dev.powi(2));
            (centre > 0.0).then_some(Pull { index, centre, below, above })
        };
        let pulls = free().filter_map(|(index, slot)| match slot.kind {
            Kind::Length => pull(index, 0.7 * starts.length_range(slot).0, [1.0, 2.0]),
            // Calling everything noise would leave the function no uncertainty.
            Kind::Variance if space.is_ratio(index) => pull(index, 20.0 * space.typical[index], [1.5, f64::INFINITY]),
            Kind::Variance => pull(index, space.typical[index], [1.5, f64::INFINITY]),
            _ => None,
        });
        let slopes = free().filter(|(_, slot)| slot.kind == Kind::Coefficient && !slot.columns.is_empty()).count();
        let by_slopes = (regression_widening(rows, slopes) / regression_widening(rows, 0)).powf(strength.sqrt());
        Some(Self {
            pulls: pulls.collect(),
            widening: (1.0 + 3.0 * (per_parameter.max(1.0).recip() - AMPLE.recip())) * by_slopes,
        })
    }

    /// For each parameter that is pulled: its index, the log density, and the slope of that.
    pub(super) fn log_densities(&self, values: &[f64]) -> impl Iterator<Item = (usize, (f64, f64))> {
        self.pulls.iter().map(|&Pull { index, centre, below, above }| {
            let distance = (values[index] / centre).ln();
            let force = distance * if distance < 0.0 { below } else { above };
            (index, (-0.5 * force * distance, -force / values[index]))
        })
    }

    /// Scaling the noise along with the kernel leaves the predicted means as they are.
    pub(super) fn widen(&self, space: &Space, values: &mut [f64]) {
        let indices = space.scaled_together.as_ref().or(space.of_kernel.as_ref());
        indices.into_iter().flatten().for_each(|&index| values[index] *= self.widening);
    }
}

/// The factor from the likeliest variance of a regression's residuals to one whose 95% interval holds for a new row.
fn regression_widening(rows: f64, slopes: usize) -> f64 {
    let spare = (rows - slopes as f64 - 1.0).max(1.0);
    // The square of Student's quantile over the normal one, to 7%.
    let student = (2.4 / spare + 1.4 / spare.powi(2)).exp();
    // The coefficients take a share from the residuals, their errors add as much to a prediction's, and the kernel's
    // parameters are left that many fewer rows to overfit.
    (rows / spare).powi(3) * student
}
