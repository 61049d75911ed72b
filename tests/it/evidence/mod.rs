//! `door probe` and `door boundary`.

mod boundary;
mod probing;
mod sandbox;
mod seams;
