//! Rows at one site, pooled into their weighted mean. That is exact, and leaves the neighbours to other sites.

use super::graph::Graph;
use crate::core::vectors::largest;
use crate::solver::Problem;
use crate::solver::jitter::Jitter;

#[derive(Debug)]
pub(super) struct Pooling {
    /// The noise variance νₛ = 1/Σ(1/νᵢ) of each site's mean, jitter included.
    pub(super) noise: Vec<f64>,
    /// ∂νₛ/∂ν = Σ wᵢ², for a change of ν in all of the site's rows.
    pub(super) noise_slopes: Vec<f64>,
    pub(super) repeats: Vec<Repeat>,
    /// Σ ln νᵢ − Σ ln νₛ, which the rows add to the log determinant of the sites.
    pub(super) log_determinant: f64,
}

/// A row that shares its site.
#[derive(Clone, Copy, Debug)]
pub(super) struct Repeat {
    pub(super) row: usize,
    pub(super) site: usize,
    /// νᵢ
    pub(super) noise: f64,
    /// wᵢ = νₛ/νᵢ
    pub(super) share: f64,
}

impl Pooling {
    /// Nothing if a repeated row has too little noise. `priors` are the prior variances of the sites.
    pub(super) fn new(problem: &Problem, graph: &Graph, priors: &[f64], jitter: Jitter) -> Option<Self> {
        let largest = largest(priors) + problem.shared_noise;
        let noise_of = |row, site: usize| problem.noise(row) + jitter.added(priors[site] + problem.noise(row), largest);
        let [mut noise, mut precisions] = [(); 2].map(|()| vec![0.0; priors.len()]);
        graph.rows().for_each(|(row, site)| noise[site] = noise_of(row, site));

        let (mut noise_slopes, mut repeats, mut log_determinant) = (vec![1.0; priors.len()], Vec::new(), 0.0);
        for (row, site) in graph.repeats.iter().map(|&row| (row, graph.site_of_row[row] as usize)) {
            let noise = Some(noise_of(row, site)).filter(|&noise| Jitter(0.0).accepts(noise, priors[site], noise))?;
            (precisions[site], noise_slopes[site]) = (precisions[site] + noise.recip(), 0.0);
            repeats.push(Repeat { row, site, noise, share: 1.0 });
        }
        for repeat in &mut repeats {
            noise[repeat.site] = precisions[repeat.site].recip();
            repeat.share = noise[repeat.site] / repeat.noise;
            noise_slopes[repeat.site] += repeat.share.powi(2);
            log_determinant += repeat.noise.ln() - repeat.share * noise[repeat.site].ln();
        }
        Some(Self { noise, noise_slopes, repeats, log_determinant })
    }

    /// The mean rₛ = Σ wᵢrᵢ at each site.
    pub(super) fn means(&self, graph: &Graph, r: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; self.noise.len()];
        graph.rows().for_each(|(row, site)| means[site] = r[row]);
        // Summing differences from one of the rows keeps equal rows exact.
        let shift = |repeat: &Repeat| repeat.share * (r[repeat.row] - means[repeat.site]);
        let shifts: Vec<f64> = self.repeats.iter().map(shift).collect();
        self.repeats.iter().zip(shifts).for_each(|(repeat, shift)| means[repeat.site] += shift);
        means
    }
}
