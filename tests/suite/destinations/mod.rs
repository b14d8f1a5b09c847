//! Brokers, caches, copies and partners. What they do alike is in `conformance/destinations.rs`.

mod audit;
mod brokers;
mod caches;
mod copies;
mod following;
mod jobs;
mod partners;
mod rest;
