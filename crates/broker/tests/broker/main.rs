//! The broker on a faulty store and on virtual time.

mod anomalies;
mod model;
mod oracle;
mod rig;
mod scenarios;
mod stories;
