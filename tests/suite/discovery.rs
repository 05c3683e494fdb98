//! Choosing a model.
