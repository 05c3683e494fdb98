//! The record of the models that a discovery tried.

use super::GaussianProcess;

/// The candidates that a printed model lists.
const PRINTED: usize = 5;

/// A model that [`discover`](GaussianProcess::discover) tried. [`candidates`](GaussianProcess::candidates) has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// Its choices, in words.
    pub description: String,
    /// Its log marginal likelihood, less a price for each choice. Only differences within one discovery mean anything.
    pub score: f64,
}

impl GaussianProcess {
    /// If this process is the result of a discovery, the models that were tried, from the winner down.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, ndarray::Array1};
    ///
    /// let x = Array1::linspace(0.0f64, 3.0, 30).pow2();
    /// let gp = GaussianProcess::discover(&x, &x.sin())?;
    /// assert!(gp.candidates()[0].description.starts_with("Rbf"));
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    pub fn candidates(&self) -> &[Candidate] {
        self.candidates.as_deref().unwrap_or_default()
    }

    pub(crate) fn chosen_among(self, candidates: Vec<Candidate>) -> Self {
        Self { candidates: Some(candidates.into()), ..self }
    }

    /// Labels and texts, for the printed table.
    pub(super) fn rows_of_candidates(&self) -> impl Iterator<Item = (String, String)> {
        self.candidates().iter().take(PRINTED).enumerate().map(|(rank, Candidate { description, score })| {
            let label = ["chosen, with its score", "runners-up"].get(rank).copied().unwrap_or_default();
            (label.into(), format!("{score:<12.1}  {description}"))
        })
    }
}
