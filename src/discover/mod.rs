//! Choosing a model for some data.
