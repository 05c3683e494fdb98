//! Random waves whose covariance is a kernel's, on average.
//!
//! A wave takes one term of each sum and all factors of each product, whose frequencies add. Most waves follow the
//! kernel's spectrum p. A share s is *tilted*: it follows a q that favours small terms and high frequencies, where the
//! variance that dense data leave is. Weighing each by p/((1 − s)p + sq) is unbiased, and no weight exceeds 2.

use std::cell::Cell;
use std::f64::consts::PI;

use ndarray::Array1;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, Open01};

use super::{Affine, Features, Input, Waves};
use crate::core::vectors::extremes;
use crate::draw::{built_in, variance};
use crate::error::{Error, Result};
use crate::input::Points;
use crate::kernel::covariance::Leaf;
use crate::kernel::families::{draw_gaussian, gamma};
use crate::kernel::family::{Frequencies, Rank, Resolution, Separation, Spectrum, Tilt, choose, random_sign};
use crate::kernel::{Axis, BuiltIn, Coordinate, Covariance, Lag, Part, Tree};

/// The fewest and the most waves for a term of the kernel's sum.
const WAVES: [usize; 2] = [1024, 8192];
const TILTED_WAVES: usize = 512;
/// For a constant or one sinusoid, which any number of waves draws exactly.
const FEW_WAVES: usize = 32;
/// Beyond this, a few waves would carry all the variance.
const HIGHEST_DEGREE: u32 = 16;

impl Features {
    /// Succeeds if the kernel has waves.
    pub(crate) fn ensure_possible(kernel: &Tree<Part>) -> Result<()> {
        let obstacle = |part: &Part| match part.built_in() {
            None => Some(format!("{} is not a built-in kernel, so its spectrum is unknown", part.name)),
            Some(&BuiltIn { degree, .. }) => (degree > HIGHEST_DEGREE)
                .then(|| format!("{} has the degree {degree}, and the limit is {HIGHEST_DEGREE}", part.name)),
        };
        kernel.leaves().into_iter().find_map(obstacle).map_or(Ok(()), |obstacle| {
            Err(Error::unsupported("draw a function", format!("{obstacle}; draw at points with `sample_posterior`")))
        })
    }

    /// A draw from the prior, which resolves what the `observed` points do. The kernel must be possible.
    pub(crate) fn new(kernel: &Covariance, observed: &Points, seed: u64) -> Self {
        let describe = |column| match observed.column(column) {
            [] => Column { origin: 0.0, span: 0.0, spacing: 0.0 },
            all => {
                let (low, high) = extremes(all);
                Column { origin: low, span: high - low, spacing: (high - low) / all.len() as f64 }
            }
        };
        let (columns, mut rng) = ((0..kernel.width).map(describe).collect::<Vec<_>>(), SmallRng::seed_from_u64(seed));
        let terms = kernel.tree.terms().iter().filter(|term| variance(term) > 0.0);
        Self(terms.map(|term| Sampler::draw(term, &columns, &mut rng)).collect())
    }
}

/// N waves have chance correlations of 1/√(2N) at every lag, and an exact draw over a region of V length scales (a
/// volume) has some 1.5/√V. So N grows with the region of the observations, and is largest if they show none.
fn waves_for(leaf: &Leaf, columns: &[Column]) -> usize {
    let spans = || leaf.axes.iter().map(|axis| axis.lag.typical(columns[axis.column].span) * axis.inverse_scale);
    let volume = if spans().all(|span| span == 0.0) { f64::MAX } else { spans().map(|span| span.max(1.0)).product() };
    let decays = match built_in(leaf).family.on_grid.rank {
        Rank::Bandlimited | Rank::Full => built_in(leaf).smoothness() > 0.0,
        Rank::Finite | Rank::Harmonics(_) => false,
    };
    if decays { ((volume / 8.0) as usize).clamp(WAVES[0], WAVES[1]).next_multiple_of(TILTED_WAVES) } else { WAVES[0] }
}

/// Where the observations lie in one column. The span and the spacing are 0 if there is none.
struct Column {
    origin: f64,
    span: f64,
    spacing: f64,
}

/// A wave that takes some part of the kernel.
#[derive(Clone, Copy)]
struct Pick {
    wave: usize,
    tilt: Tilt,
}

struct Sampler<'a> {
    waves: Waves,
    columns: &'a [Column],
    rng: &'a mut SmallRng,
}

impl Sampler<'_> {
    fn draw(term: &Tree<Leaf>, columns: &[Column], rng: &mut SmallRng) -> Waves {
        let varying: Vec<_> = term.leaves().into_iter().filter(|leaf| !leaf.axes.is_empty()).collect();
        let is_sinusoid =
            |kernel: &BuiltIn| kernel.is_stationary() && matches!(kernel.family.on_grid.rank, Rank::Finite);
        let count = match varying[..] {
            [leaf] if is_sinusoid(built_in(leaf)) && term.size().0 < 2 => FEW_WAVES,
            _ => varying.iter().map(|leaf| waves_for(leaf, columns)).fold(FEW_WAVES, usize::max),
        };
        let phases = Affine { constants: (0..count).map(|_| 2.0 * rng.random::<f64>()).collect(), slopes: Vec::new() };
        let mut sampler =
            Sampler { waves: Waves { amplitudes: Vec::new(), phases, factors: Vec::new() }, columns, rng };
        // Each tilted wave has its own stretch of the tail.
        let stride = (count / TILTED_WAVES).max(2);
        let mut depth = |wave| (wave as f64 + stride as f64 * sampler.rng.sample::<f64, _>(Open01)) / count as f64;
        let picks: Vec<_> =
            (0..count).map(|wave| Pick { wave, tilt: (wave % stride == 0).then(|| depth(wave)) }).collect();
        let (ratios, share) = (sampler.add(term, &picks), variance(term) / count as f64);
        // Rayleigh amplitudes make a few waves Gaussian. Many are nearly so anyway, and steadier without.
        let mut power = || if count == FEW_WAVES { sampler.rng.sample(Exp1) } else { 1.0 };
        let amplitude = |ratio: f64| (2.0 * stride as f64 / (stride as f64 - 1.0 + ratio) * share * power()).sqrt();
        Waves { amplitudes: ratios.into_iter().map(amplitude).collect(), ..sampler.waves }
    }

    /// Multiplies the picked waves by a draw from `tree`, and returns q/p for each.
    fn add(&mut self, tree: &Tree<Leaf>, picks: &[Pick]) -> Vec<f64> {
        match tree {
            _ if picks.is_empty() => Vec::new(),
            Tree::Leaf(leaf) => self.add_leaf(built_in(leaf), &leaf.axes, picks),
            Tree::Sum(terms) => self.add_sum(terms, picks),
            Tree::Product(factors) => self.add_product(factors, picks),
        }
    }

    /// p takes a term in proportion to its variance, and q takes all alike.
    fn add_sum(&mut self, terms: &[Tree<Leaf>], picks: &[Pick]) -> Vec<f64> {
        let (terms, masses): (Vec<_>, Vec<_>) =
            terms.iter().map(|term| (term, variance(term))).filter(|(_, mass)| *mass > 0.0).unzip();
        let (mut groups, mut ratios) = (vec![Vec::new(); terms.len()], vec![0.0; picks.len()]);
        for (place, pick) in picks.iter().enumerate() {
            let (term, ratio) = choose(&masses, pick.tilt.is_some(), self.rng);
            groups[term].push(place);
            ratios[place] = ratio;
        }
        for (term, group) in terms.into_iter().zip(groups) {
            let inner = self.add(term, &group.iter().map(|&place| picks[place]).collect::<Vec<_>>());
            group.iter().zip(inner).for_each(|(&place, ratio)| ratios[place] *= ratio);
        }
        ratios
    }

    /// q tilts one factor at a time: a wave from the tails of all would have no weight.
    fn add_product(&mut self, factors: &[Tree<Leaf>], picks: &[Pick]) -> Vec<f64> {
        let varying: Vec<_> =
            factors.iter().filter(|factor| !matches!(factor, Tree::Leaf(leaf) if leaf.axes.is_empty())).collect();
        let chosen: Vec<_> = picks.iter().map(|_| self.rng.random_range(0..varying.len().max(1))).collect();
        let mut ratios = vec![f64::from(varying.is_empty()); picks.len()];
        for (index, factor) in varying.iter().enumerate() {
            let narrow = |(pick, &chosen): (&Pick, _)| Pick { tilt: pick.tilt.filter(|_| chosen == index), ..*pick };
            let inner = self.add(factor, &picks.iter().zip(&chosen).map(narrow).collect::<Vec<_>>());
            ratios.iter_mut().zip(inner).for_each(|(mean, ratio)| *mean += ratio / varying.len() as f64);
        }
        ratios
    }

    fn add_leaf(&mut self, kernel: &BuiltIn, axes: &[Axis], picks: &[Pick]) -> Vec<f64> {
        let spacings = axes.iter().map(|axis| axis.lag.typical(self.columns[axis.column].spacing) * axis.inverse_scale);
        let finest = 1e-3 * spacings.filter(|spacing| *spacing > 0.0).fold(1.0, f64::min);
        let columns = axes.iter().flat_map(|axis| Coordinate::along(*axis)).count();
        match (kernel.family.spectrum)(kernel, Resolution { columns, finest }) {
            Spectrum::Constant => {}
            Spectrum::Lines { count, origin, variances } => {
                (0..count).for_each(|_| self.add_line(axes, origin, variances, picks));
            }
            Spectrum::White => self.add_white(axes, picks),
            Spectrum::Outputs => self.add_outputs(kernel, axes, picks),
            Spectrum::Waves(_) if !kernel.categorical.is_empty() => return self.add_categories(kernel, axes, picks),
            Spectrum::Waves(spectrum) => return self.add_frequencies(kernel, axes, spectrum, picks),
        }
        vec![1.0; picks.len()]
    }

    /// Uniform frequencies leave different whole numbers uncorrelated.
    fn add_white(&mut self, axes: &[Axis], picks: &[Pick]) {
        let frequencies = self.for_picks(picks, 0.0, |rng| 2.0 * rng.random::<f64>());
        self.waves.phases.slopes.push((Input::Hash(axes.iter().map(|axis| axis.column).collect()), frequencies));
    }

    /// A factor that is L times random signs. Independent outputs are white noise, which needs no list of their codes.
    fn add_outputs(&mut self, kernel: &BuiltIn, axes: &[Axis], picks: &[Pick]) {
        let loadings: Vec<_> = (0..kernel.codes.len()).map(|output| kernel.loadings(output)).collect();
        if loadings.iter().enumerate().all(|(output, row)| row[output] == 1.0 && row.dot(row) == 1.0) {
            return self.add_white(axes, picks);
        }
        let signs: Vec<_> = loadings.iter().map(|_| self.for_picks(picks, 0.0, random_sign)).collect();
        let of_output = |(&code, row): (&f64, &Array1<f64>)| {
            let coordinate = Coordinate::Indicator { column: axes[0].column, code };
            let value = |wave: usize| signs.iter().zip(row).map(|(signs, loading)| signs[wave] * loading).sum();
            (Input::Coordinate { coordinate, origin: 0.0, near: 1.0 }, (0..signs[0].len()).map(value).collect())
        };
        let (slopes, constants) =
            (kernel.codes.iter().zip(&loadings).map(of_output), self.for_picks(picks, 1.0, |_| 0.0));
        self.waves.factors.push(Affine { constants, slopes: slopes.collect() });
    }

    /// Each wave takes one of the Gaussians that the kernel is a mixture of. Under it two codes have some correlation ρ,
    /// so the wave ignores a categorical column with the chance ρ, and is otherwise white noise in it.
    fn add_categories(&mut self, kernel: &BuiltIn, axes: &[Axis], picks: &[Pick]) -> Vec<f64> {
        let mut spreads = self.for_picks(picks, 1.0, |rng| match kernel.family.on_grid.separation {
            Separation::GaussianMixture { shape, power } => (gamma(shape(kernel), rng) / shape(kernel)).powf(power),
            Separation::Product | Separation::None => 1.0,
        });
        spreads.iter_mut().for_each(|spread| *spread = spread.min(1e12));
        for axis in axes.iter().filter(|axis| axis.lag == Lag::Mismatch) {
            let correlation = |pick: &Pick| (-0.5 * (spreads[pick.wave] * axis.inverse_scale).powi(2)).exp();
            let white: Vec<_> = picks.iter().copied().filter(|pick| !self.rng.random_bool(correlation(pick))).collect();
            self.add_white(&[*axis], &white);
        }
        let next = Cell::new(0);
        let spectrum: Frequencies = Box::new(|tilt, rng, out| match out {
            [] => 1.0,
            _ => draw_gaussian(spreads[picks[next.replace(next.get() + 1)].wave], tilt, rng, out),
        });
        self.add_frequencies(kernel, axes, spectrum, picks)
    }

    /// A factor with random signs, and these variances of its constant and of each slope.
    fn add_line(&mut self, axes: &[Axis], origin: f64, [of_constant, of_slope]: [f64; 2], picks: &[Pick]) {
        let constants = self.for_picks(picks, 1.0, |rng| random_sign(rng) * of_constant.sqrt());
        let slopes = axes.iter().map(|&Axis { column, .. }| {
            let input = Input::Coordinate { coordinate: Coordinate::Column(column), origin, near: f64::INFINITY };
            (input, self.for_picks(picks, 0.0, |rng| random_sign(rng) * of_slope.sqrt()))
        });
        let slopes = slopes.collect();
        self.waves.factors.push(Affine { constants, slopes });
    }

    fn add_frequencies(&mut self, kernel: &BuiltIn, axes: &[Axis], spectrum: Frequencies, picks: &[Pick]) -> Vec<f64> {
        let along = |(index, axis): (usize, &Axis)| Coordinate::along(*axis).into_iter().map(move |each| (index, each));
        let coordinates: Vec<_> = axes.iter().enumerate().flat_map(along).collect();
        let mut radians = vec![0.0; coordinates.len()];
        let mut slopes = vec![self.for_picks(&[], 0.0, |_| 0.0); radians.len()];
        let draw = |pick: &Pick| {
            let ratio = spectrum(pick.tilt, self.rng, &mut radians);
            slopes.iter_mut().zip(&radians).for_each(|(slopes, radians)| slopes[pick.wave] = *radians);
            ratio
        };
        let ratios = picks.iter().map(draw).collect();
        let corner: Array1<f64> = self.columns.iter().map(|column| column.origin).collect();
        for ((index, coordinate), mut slopes) in coordinates.into_iter().zip(slopes) {
            let inverse_unit = kernel.unit(index).recip();
            slopes.iter_mut().for_each(|slope| *slope = *slope / PI * inverse_unit);
            let input =
                Input::Coordinate { coordinate, origin: coordinate.of(corner.view()), near: 1e3 / inverse_unit.abs() };
            self.waves.phases.slopes.push((input, slopes));
        }
        ratios
    }

    /// A number for each wave: drawn for those that are picked, and `neutral` for the others.
    fn for_picks(&mut self, picks: &[Pick], neutral: f64, draw: impl Fn(&mut SmallRng) -> f64) -> Vec<f64> {
        let mut values = vec![neutral; self.waves.phases.constants.len()];
        picks.iter().for_each(|pick| values[pick.wave] = draw(self.rng));
        values
    }
}
