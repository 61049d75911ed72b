//! An upstream's project page.
