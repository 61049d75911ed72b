//! What inspecting an archive has in common between ecosystems.
