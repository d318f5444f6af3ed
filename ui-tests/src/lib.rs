//! What the compiler says about wiring mistakes.
