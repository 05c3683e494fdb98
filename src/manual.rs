//! The manual. Its pages, with their pictures, are also in the package's `docs` folder.

macro_rules! pages {
    ($($(#[$condition:meta])? $name:ident: $file:literal,)*) => {$(
        $(#[$condition])?
        #[doc = include_str!(concat!("../", $file))]
        pub mod $name {}
    )*};
}

pages! {
    tour: "docs/tour.md",
    kernels: "docs/kernels.md",
    fitting: "docs/fitting.md",
    solvers: "docs/solvers.md",
    time_series: "docs/time-series.md",
    sampling: "docs/sampling.md",
    #[cfg(any(feature = "plot", not(doctest)))]
    plots: "docs/plots.md",
    #[cfg(any(feature = "serde", not(doctest)))]
    saving: "docs/saving.md",
    numerics: "docs/numerics.md",
    performance: "docs/performance.md",
    migrating: "docs/migrating.md",
    #[cfg(doctest)]
    readme: "README.md",
}
