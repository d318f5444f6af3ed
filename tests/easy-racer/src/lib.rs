//! A reimplementation of the Easy Racer server, and a client on kernel's scopes.
