//! Leaving out whole groups. With P as for one row, the predictions of a group G from the rest have the errors
//! (P_GG)⁻¹(Pr)_G, of covariance (P_GG)⁻¹ (Ginsbourger and Schärer, 2025). Only the dense solver has those blocks of P;
//! the others are conditioned again without each group, which costs them linear time.

use std::sync::Arc;

use ndarray::{Array2, aview1};

use super::left_out::LEAST_SHARE;
use super::posterior::{Posterior, student_scale};
use super::predict::Asked;
use super::prediction::{Mixture, Moments};
use super::{Counted, GaussianProcess, Observations, Prediction};
use crate::core::linalg::Factor;
use crate::core::vectors::dot;
use crate::error::{Error, Result, ensure_count};

impl GaussianProcess {
    /// As [`leave_one_out`](Self::leave_one_out), with each observation predicted from those of all other groups. There
    /// is one label for each row: its fold, its block of a map, its year or its patient. Leaving out one row flatters
    /// maps and series, whose rows have close neighbours that a real gap lacks.
    ///
    /// ```
    /// use gaussian_process::{GaussianProcess, kernel::Rbf};
    ///
    /// let prior = GaussianProcess::builder(Rbf::new(1.0)).noise_variance(1.0).build()?;
    /// let left_out = prior.condition(&[0.0; 3], &[6.0, 0.0, 8.0])?.leave_groups_out(&["a", "a", "b"])?;
    /// for (found, expected) in left_out.mean.iter().zip([4.0, 4.0, 2.0]) {
    ///     approx::assert_relative_eq!(*found, expected, max_relative = 1e-7);
    /// }
    /// # Ok::<(), gaussian_process::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless there is one label for each row and two groups or more, and if some rows are slopes.
    pub fn leave_groups_out<L: Ord>(&self, groups: impl IntoIterator<Item = L>) -> Result<Prediction> {
        let mut sorted: Vec<(L, usize)> = groups.into_iter().take(self.observation_count() + 1).zip(0..).collect();
        sorted.sort();
        ensure_count("the length of groups", sorted.len(), self.observation_count(), "one label for each row")?;
        let groups: Vec<Vec<usize>> =
            sorted.chunk_by(|a, b| a.0 == b.0).map(|own| own.iter().map(|(_, row)| *row).collect()).collect();
        ensure_count(
            "the number of groups",
            groups.len(),
            groups.len().max(2),
            "or more, to predict one from another",
        )?;
        if self.solved().is_some_and(|solved| solved.has_slopes) {
            return Err(Error::unsupported(
                "leave out groups",
                "some rows are slopes; use `without_rows`, or `leave_one_out`",
            ));
        }
        self.cross_validate(Some(&groups))
    }

    /// Of each Gaussian row, or of the function there.
    pub(super) fn groups_left_out(
        &self,
        groups: &[Vec<usize>],
        rows: &Observations,
        has_noise: bool,
    ) -> Result<Prediction> {
        let Some((posterior, counted)) = self.counted() else { return Ok(Prediction::default()) };
        let closed = match counted.points().len() == rows.len() {
            true => self.by_blocks(posterior, &counted, groups, has_noise)?,
            false => None,
        };
        let (freedom, of_groups) = match closed {
            Some(found) => found,
            None => self.by_conditioning(&counted, rows, groups, has_noise)?,
        };
        let count = of_groups.iter().map(Vec::len).max().unwrap_or(1);
        let mut members = vec![Moments { mean: vec![0.0; rows.len()], variance: vec![0.0; rows.len()] }; count];
        for (group, found) in groups.iter().zip(of_groups) {
            for (member, found) in members.iter_mut().zip(found.iter().cycle()) {
                for (place, &row) in group.iter().enumerate() {
                    (member.mean[row], member.variance[row]) = (found.mean[place], found.variance[place]);
                }
            }
        }
        Ok(Mixture::new(freedom).with(members).finish())
    }

    fn by_blocks(
        &self,
        posterior: &Posterior,
        counted: &Counted,
        groups: &[Vec<usize>],
        has_noise: bool,
    ) -> Result<Option<Found>> {
        let (x, spare) =
            (counted.rows.x(), |group: &[usize]| posterior.spare_rows.map(|spare| spare - group.len() as f64));
        let (units, mut of_groups) = (self.mean().units(x)?, vec![Vec::new(); groups.len()]);
        for member in posterior.members() {
            let (solution, factorisation) = (&member.solved.solution, member.solved.solution.factorisation());
            let Some(blocks) = factorisation.inverse_blocks(groups) else { return Ok(None) };
            let (weights, of_trend) =
                member.mix((0..member.mixing.nrows()).map(|column| solution.weights(column).into_owned()).collect());
            let problem = factorisation.problem();
            for ((group, block), found) in groups.iter().zip(blocks).zip(&mut of_groups) {
                let lost = Array2::from_shape_fn((group.len(), of_trend.len()), |(i, k)| of_trend[k][group[i]]);
                let floor = Array2::from_diag(&(&block.diag() * LEAST_SHARE * f64::from(!of_trend.is_empty())));
                let root =
                    Factor::new(&(block - lost.dot(&lost.t()) + floor).view()).map_err(Error::from_kernel_matrix)?;
                let own: Vec<f64> = group.iter().map(|&row| weights[row]).collect();
                let mut errors = own.clone();
                root.solve(&mut errors);
                let (_, inflation) = student_scale(spare(group), (member.misfit - dot(&errors, &own)).max(0.0));
                let predict = |((&row, error), variance): ((&usize, f64), f64)| {
                    let (unit, noise) =
                        (units.as_ref().map_or(1.0, |units| units[row]), problem.noise(row) * f64::from(!has_noise));
                    (counted.rows.y[row] - unit * error, unit * unit * inflation * (variance - noise).max(0.0))
                };
                let (mean, variance) = group.iter().zip(errors).zip(root.inverse_diagonal()).map(predict).unzip();
                found.push(Moments { mean, variance });
            }
        }
        let freedom = groups.iter().map(|group| student_scale(spare(group), 0.0).0).fold(f64::INFINITY, f64::min);
        Ok(Some((freedom, of_groups)))
    }

    fn by_conditioning(
        &self,
        counted: &Counted,
        rows: &Observations,
        groups: &[Vec<usize>],
        has_noise: bool,
    ) -> Result<Found> {
        let originals = counted.originals.as_deref().cloned().unwrap_or_else(|| (0..rows.len()).collect());
        let (all, plain) = (counted.rows.select(&originals), self.assumptions.without_likelihood());
        let (mut freedom, mut of_groups) = (f64::INFINITY, Vec::new());
        for group in groups {
            let kept: Vec<usize> = (0..rows.len()).filter(|row| group.binary_search(row).is_err()).collect();
            let (rest, own) =
                (Self::solve(plain.clone(), Arc::new(all.select(&kept)).into(), None)?, rows.select(group));
            let Some(posterior) = rest.posterior.as_deref() else { continue };
            let (asked, known_noise) =
                if has_noise { (Asked::Reading, own.known_noise.as_deref()) } else { (Asked::Function, None) };
            of_groups.push(rest.member_moments(posterior, own.x(), asked, known_noise.map(|known| aview1(known)))?);
            freedom = freedom.min(posterior.freedom());
        }
        Ok((freedom, of_groups))
    }
}

/// The least degrees of freedom, and each member's moments for each group.
type Found = (f64, Vec<Vec<Moments>>);
