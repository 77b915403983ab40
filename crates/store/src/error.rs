#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("the shard has a newer owner")]
    Fenced,
    #[error("the definition was changed by someone else")]
    Conflict,
    #[error("the disk is full")]
    Full,
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    #[error("the store failed: {0}")]
    Failed(String),
}
