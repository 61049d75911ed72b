//! Setting up the door and its clients.
