//! Jobs of several launches, symbols and structures.
