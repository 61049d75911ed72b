//! ONBUILD in an image's configuration.
