//! The few insides that benchmarks, fuzz targets and tests need.

pub mod audit;
pub mod fuzz;
pub mod passes;
