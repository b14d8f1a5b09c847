//! Brokers, copies and partners. What they do alike is in `conformance/destinations.rs`.

mod brokers;
mod copies;
mod jobs;
mod partners;
