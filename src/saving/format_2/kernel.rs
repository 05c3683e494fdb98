//! The parts of a kernel.

use serde::{Deserialize, Serialize};

use super::{Parameter, Scales, old};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Part {
    pub(crate) name: String,
    pub(crate) columns: Option<Vec<usize>>,
    /// The name in the family's descriptor, or nothing for a user's kernel.
    pub(crate) family: Option<String>,
    #[serde(default)]
    pub(crate) degree: u32,
    #[serde(default)]
    pub(crate) on_sphere: bool,
    #[serde(default)]
    pub(crate) categorical: Vec<usize>,
    /// Those of its outputs.
    #[serde(default)]
    pub(crate) codes: Vec<f64>,
    /// A rotated kernel's end with its angle.
    pub(crate) parameters: Vec<Setting>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) values: Scales,
    /// Whether the user never set it.
    #[serde(default)]
    pub(crate) default: bool,
}

impl From<old::Part> for Part {
    fn from(old::Part { name, columns, variance, family }: old::Part) -> Self {
        use old::Family::*;
        let all = |name: &str, values| Setting { name: name.into(), values, default: false };
        let (one, lengths) = (|name, value| all(name, Scales::Shared(value)), |values| all("length_scale", values));
        // A line's bias and offset are fixed at 0 unless they are set.
        let of_line =
            |name, value: Parameter| Setting { default: value.fixed && value.value == 0.0, ..one(name, value) };
        let degree = if let Polynomial { degree, .. } = family { degree } else { 0 };
        let (family, mut parameters) = match family {
            Rbf { length_scale } => ("rbf", vec![lengths(length_scale)]),
            Matern12 { length_scale } => ("matern12", vec![lengths(length_scale)]),
            Matern32 { length_scale } => ("matern32", vec![lengths(length_scale)]),
            Matern52 { length_scale } => ("matern52", vec![lengths(length_scale)]),
            RationalQuadratic { length_scale: l, alpha } => {
                ("rational_quadratic", vec![lengths(l), one("alpha", alpha)])
            }
            Periodic { length_scale, period } => ("periodic", vec![lengths(length_scale), one("period", period)]),
            Cosine { period } => ("cosine", vec![all("period", period)]),
            Oscillator { period, quality } => ("oscillator", vec![one("period", period), one("quality", quality)]),
            Linear { bias_variance: b, offset } => {
                ("linear", vec![of_line("bias_variance", b), of_line("offset", offset)])
            }
            Polynomial { bias, offset, .. } => ("polynomial", vec![one("bias", bias), one("offset", offset)]),
            White => ("white", vec![]),
            Constant => ("constant", vec![]),
            Factor => ("factor", vec![]),
        };
        parameters.insert(0, one("variance", variance));
        Self { name, columns, family: Some(family.into()), degree, parameters, ..Self::default() }
    }
}
