//! What a rocprof-rs plugin imports.
