//! Tests of the queue's rules, on virtual time and a fake journal.

mod cut_off;
mod dead_letters;
mod fairness;
mod fifo;
mod fuzzing;
mod handles;
mod journal;
mod limits;
mod move_tasks;
mod scenario;
mod settings;
mod timing;
