//! Other tools' lockfiles, recognised by their content.
