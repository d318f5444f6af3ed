//! The handlers and domain code of a newsletter service. Nothing here knows how it is wired.

pub mod api;
pub mod db;
pub mod issues;
pub mod mail;
pub mod outbox;
pub mod subscribers;
