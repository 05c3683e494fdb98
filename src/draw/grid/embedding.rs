//! Circulant embedding of what the separable terms leave of a kernel.
//!
//! That part vanishes beyond a reach, so it is a valid kernel on any torus that much longer than the grid. With C its
//! covariance there, and c its covariance between the nodes and a loose point, the point's value is cᵀC⁻¹ times those
//! at the nodes, plus a draw of what they leave unexplained.

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::cast_slice_mut;
use ndarray::{Array2, ArrayViewMut2, Axis, s};
use rand::rngs::SmallRng;
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rustfft::num_complex::Complex64;

use super::torus::Torus;
use super::{Layout, Plan, too_large, zeros};
use crate::core::linalg::{Root, multiply_add, try_collected};
use crate::core::parallel::{self, blocks, lock};
use crate::core::vectors::dot;
use crate::draw::variance;
use crate::error::{Error, Result};
use crate::input::Points;

/// The numbers that are held for a batch of fields on the torus.
pub(super) const BATCH: usize = 1 << 25;
/// The normal numbers that come from one seed.
const CHUNK: usize = 1 << 15;

pub(super) struct Embedding<'a> {
    layout: &'a Layout,
    plan: &'a Plan,
    torus: Torus,
    /// Of C.
    eigenvalues: Vec<f64>,
    /// What the rounding of the covariances may add to an eigenvalue.
    rounding: f64,
    /// Used fields. New pages would take as long as the transforms.
    spare: Mutex<Vec<Vec<f64>>>,
}

/// The covariances between a point and the nodes within its reach.
struct Patch {
    values: Vec<f64>,
    runs: Vec<[Range<usize>; 2]>,
}

impl<'a> Embedding<'a> {
    pub(super) fn new(layout: &'a Layout, plan: &'a Plan) -> Result<Self> {
        let rounding = 16.0 * f64::EPSILON * plan.patch_size().sqrt() * variance(&layout.kernel.tree);
        let (torus, spare) = (Torus::new(&plan.torus), Mutex::default());
        let mut embedding = Self { layout, plan, torus, eigenvalues: Vec::new(), rounding, spare };
        let mut room = embedding.room()?;
        let spectrum = cast_slice_mut(&mut room);
        embedding.patch(|_| 0.0)?.add_to(spectrum, Complex64::ONE);
        embedding.torus.transform(spectrum);
        // The mean of the negative eigenvalues is the variance that dropping them adds.
        let value = spectrum.iter().map(|z| z.re.min(0.0)).sum::<f64>() / spectrum.len() as f64;
        if value < -rounding {
            return Err(Error::indefinite_kernel(value));
        }
        embedding.eigenvalues = try_collected(spectrum.iter().map(|z| z.re.max(0.0))).map_err(too_large)?;
        lock(&embedding.spare).push(room);
        Ok(embedding)
    }

    /// Adds a draw to each row of both. One transform gives two.
    pub(super) fn add_draws(
        &self,
        [mut at_nodes, mut at_loose]: [ArrayViewMut2<f64>; 2],
        rng: &mut SmallRng,
    ) -> Result<()> {
        self.unexplained()?.add_draws(at_loose.view_mut(), rng);
        let runs = self.torus.runs(&self.layout.lattice.shape().iter().map(|&len| 0..len as isize).collect::<Vec<_>>());
        for draws in blocks(0..at_nodes.nrows(), self.batch()) {
            let mut at_nodes = at_nodes.slice_mut(s![draws.clone(), ..]);
            let pairs = at_nodes.axis_chunks_iter_mut(Axis(0), 2).map(|pair| (pair, rng.next_u64())).collect();
            let explained = self.explain(&self.plan.near, pairs, |(mut pair, seed), field| {
                self.draw_pair(seed, field);
                for (part, row) in pair.rows_mut().into_iter().enumerate() {
                    let row = row.into_slice().expect("the layout is standard");
                    for [there, here] in runs.iter().cloned() {
                        row[here].iter_mut().zip(&field[there]).for_each(|(sum, z)| *sum += [z.re, z.im][part]);
                    }
                }
                Ok(())
            })?;
            for (&point, values) in self.plan.near.iter().zip(explained) {
                at_loose.slice_mut(s![draws.clone(), point]).iter_mut().zip(values).for_each(|(sum, v)| *sum += v);
            }
        }
        Ok(())
    }

    fn draw_pair(&self, seed: u64, field: &mut [Complex64]) {
        let share = (field.len() as f64).recip();
        let tasks = field.chunks_mut(CHUNK).zip(self.eigenvalues.chunks(CHUNK)).zip(0..);
        parallel::map(200 * self.torus.len(), tasks, |((field, eigenvalues), index)| {
            let mut rng = SmallRng::seed_from_u64(seed.wrapping_add(index));
            for (z, eigenvalue) in field.iter_mut().zip(eigenvalues) {
                *z = Complex64::new(rng.sample(StandardNormal), rng.sample(StandardNormal))
                    * (eigenvalue * share).sqrt();
            }
        });
        self.torus.transform(field);
    }

    /// A root of k − cᵀC⁻¹c′ over the loose points.
    fn unexplained(&self) -> Result<Root> {
        let (Layout { kernel, loose, .. }, near) = (self.layout, &self.plan.near);
        let mut covariance = zeros(loose.len(), loose.len())?;
        kernel.fill_matrix(loose.all(), loose.all(), covariance.view_mut());
        for term in &self.plan.terms {
            let factors =
                (0..loose.width()).map(|axis| term.correlations(axis, loose.column(axis), loose.column(axis)));
            covariance
                .scaled_add(-term.variance, &factors.reduce(|product, factor| product * factor).unwrap_or_default());
        }
        for batch in blocks(0..near.len(), self.batch()) {
            let (points, onwards) = (&near[batch.clone()], &near[batch.start..]);
            let explained = self.explain(onwards, points.chunks(2).collect(), |pair, field| {
                field.fill(Complex64::ZERO);
                for (&point, unit) in pair.iter().zip([Complex64::ONE, Complex64::I]) {
                    self.patch_of(point)?.add_to(field, unit);
                }
                Ok(())
            })?;
            for (&i, values) in onwards.iter().zip(explained) {
                for (&j, value) in points.iter().zip(values).filter(|(j, _)| **j <= i) {
                    covariance[[i, j]] -= value;
                    covariance[[j, i]] = covariance[[i, j]];
                }
            }
        }
        Root::new(&covariance.view(), &vec![self.rounding; loose.len()]).map_err(Error::from_kernel_matrix)
    }

    /// For each of these loose points, cᵀC⁻¹f for every field f. Each task writes two, as real and imaginary parts.
    fn explain<T: Send>(
        &self,
        points: &[usize],
        tasks: Vec<T>,
        write: impl Fn(T, &mut [Complex64]) -> Result<()> + Sync,
    ) -> Result<Vec<Vec<f64>>> {
        let flops = if tasks.len() > 1 { 400 * tasks.len() * self.torus.len() } else { 0 };
        let solved = parallel::map(flops, tasks, |task| {
            let mut field = self.room()?;
            write(task, cast_slice_mut(&mut field))?;
            let solved = if points.is_empty() { Ok(Vec::new()) } else { self.solve(cast_slice_mut(&mut field)) };
            lock(&self.spare).push(field);
            solved
        });
        let solved: Vec<_> = solved.into_iter().collect::<Result<_>>()?;
        let explained = parallel::map(200 * points.len() * self.plan.patch_size() as usize, points, |&point| {
            let (patch, fields) = (self.patch_of(point)?, solved.iter().flat_map(|pair| pair.chunks(self.torus.len())));
            Ok(fields.map(|field| patch.dot(field)).collect())
        });
        lock(&self.spare).extend(solved.into_iter().filter(|pair| !pair.is_empty()));
        explained.into_iter().collect()
    }

    /// C⁻¹f: the real parts, then the imaginary ones. Waves whose variance is lost in rounding explain nothing.
    fn solve(&self, field: &mut [Complex64]) -> Result<Vec<f64>> {
        let (mut solved, nodes) = (self.room()?, field.len() as f64);
        self.torus.transform(field);
        for (z, &eigenvalue) in field.iter_mut().zip(&self.eigenvalues) {
            *z = z.conj() * if eigenvalue > self.rounding { (eigenvalue * nodes).recip() } else { 0.0 };
        }
        // Between conjugates, the forward transform is the inverse one.
        self.torus.transform(field);
        let (real, imaginary) = solved.split_at_mut(field.len());
        field.iter().zip(real.iter_mut().zip(imaginary)).for_each(|(z, (re, im))| (*re, *im) = (z.re, -z.im));
        Ok(solved)
    }

    /// Two numbers for each node, of any value.
    fn room(&self) -> Result<Vec<f64>> {
        let spare = lock(&self.spare).pop();
        spare.map_or_else(|| Ok(zeros(2, self.torus.len())?.into_raw_vec_and_offset().0), Ok)
    }

    /// An even number of fields.
    fn batch(&self) -> usize {
        (BATCH / self.torus.len()).clamp(1, 512).next_multiple_of(2)
    }

    fn patch_of(&self, point: usize) -> Result<Patch> {
        self.patch(|axis| self.layout.loose.column(axis)[point])
    }

    /// For the point with this offset on each axis. The values are a matrix with a row for each line of nodes.
    fn patch(&self, offset: impl Fn(usize) -> f64) -> Result<Patch> {
        let (mut sides, mut lags) = (Vec::new(), Vec::<Vec<f64>>::new());
        for (axis, (levels, &reach)) in self.layout.lattice.axes.iter().zip(&self.plan.reach).enumerate() {
            let (above, reach) = ((offset(axis) / levels.step).floor() as isize + 1, reach as isize);
            sides.push(if reach == 0 { 0..1 } else { above - reach..above + reach });
            lags.push(sides[axis].clone().map(|index| index as f64 * levels.step - offset(axis)).collect());
        }
        let (last, terms) = (lags.len() - 1, &self.plan.terms);
        let (lines, width) = (lags[..last].iter().map(Vec::len).product(), lags[last].len());
        let (mut starts, mut along) = (Array2::zeros((lines, last + 1)), Array2::zeros((width, last + 1)));
        let (mut of_line, mut of_place) = (Array2::zeros((lines, terms.len())), zeros(terms.len(), width)?);
        along.column_mut(last).assign(&ndarray::aview1(&lags[last]));
        for (index, term) in terms.iter().enumerate() {
            of_line.column_mut(index).fill(term.variance);
            of_place.row_mut(index).assign(&term.correlations(last, &[0.0], &lags[last]).row(0));
        }
        let mut repeats = lines;
        for (axis, lags) in lags[..last].iter().enumerate() {
            repeats /= lags.len();
            let level_of_line = || (0..lags.len()).cycle().flat_map(|level| std::iter::repeat_n(level, repeats));
            starts.column_mut(axis).iter_mut().zip(level_of_line()).for_each(|(start, level)| *start = -lags[level]);
            for (term, column) in terms.iter().zip(of_line.columns_mut()) {
                let factors = term.correlations(axis, &[0.0], lags);
                column.into_iter().zip(level_of_line()).for_each(|(product, level)| *product *= factors[[0, level]]);
            }
        }
        let (mut values, [starts, along]) = (zeros(lines, width)?, [starts, along].map(|x| Points::new(x.view())));
        self.layout.kernel.fill_matrix(starts.all(), along.all(), values.view_mut());
        multiply_add(values.view_mut(), -1.0, of_line.view(), of_place.view());
        Ok(Patch { values: values.into_raw_vec_and_offset().0, runs: self.torus.runs(&sides) })
    }
}

impl Patch {
    fn add_to(&self, field: &mut [Complex64], unit: Complex64) {
        for [there, here] in self.runs.iter().cloned() {
            field[there].iter_mut().zip(&self.values[here]).for_each(|(z, value)| *z += unit * value);
        }
    }

    fn dot(&self, field: &[f64]) -> f64 {
        self.runs.iter().cloned().map(|[there, here]| dot(&field[there], &self.values[here])).sum()
    }
}
