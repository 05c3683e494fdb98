//! The manual. Its pages are also in the package's `docs` folder.

macro_rules! pages {
    ($($(#[$condition:meta])? $name:ident: $file:literal,)*) => {$(
        $(#[$condition])?
        #[doc = include_str!(concat!(env!("OUT_DIR"), "/", $file))]
        pub mod $name {}
    )*};
}

pages! {
    tour: "tour.md",
    recipes: "recipes.md",
    kernels: "kernels.md",
    fitting: "fitting.md",
    discovery: "discovery.md",
    likelihoods: "likelihoods.md",
    observations: "observations.md",
    solvers: "solvers.md",
    #[cfg(any(all(feature = "mpi", feature = "serde"), not(doctest)))]
    clusters: "clusters.md",
    time_series: "time-series.md",
    sampling: "sampling.md",
    #[cfg(any(feature = "plot", not(doctest)))]
    plots: "plots.md",
    #[cfg(any(feature = "serde", not(doctest)))]
    saving: "saving.md",
    numerics: "numerics.md",
    performance: "performance.md",
    migrating: "migrating.md",
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
mod readme {}
