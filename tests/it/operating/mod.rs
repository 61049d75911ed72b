//! Running a door in production.
