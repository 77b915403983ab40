pub mod env;
pub mod logs;
pub mod serve;
