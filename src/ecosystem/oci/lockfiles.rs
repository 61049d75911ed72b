//! The images of a Dockerfile or a Compose file.
