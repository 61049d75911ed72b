//! Install-time code in wheels and sdists.
