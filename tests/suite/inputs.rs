//! The globe, rotation, categories and other kinds of input.
