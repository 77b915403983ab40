pub mod env;
pub mod serve;
