//! IAM's resources in templates.

mod identities;
mod policies;
mod roles;
mod sam_policies;
mod users;

pub use policies::{Attachment, InlinePolicy, ManagedPolicy};
pub use roles::Role;
use service::resource::{Kind, Phase, Resources};

pub const RESOURCES: Resources = Resources {
    types: &[
        ("AWS::IAM::ManagedPolicy", policies::managed),
        ("AWS::IAM::Policy", policies::inline),
        ("AWS::IAM::Role", roles::role),
        ("AWS::IAM::RolePolicy", policies::inline),
        ("AWS::IAM::User", users::user),
        ("AWS::IAM::UserPolicy", policies::inline),
    ],
    kinds: &[
        Kind::of::<Role>("Role", Phase::Identities),
        Kind::of::<users::User>("User", Phase::Identities),
        Kind::of::<ManagedPolicy>("ManagedPolicy", Phase::Identities),
        Kind::of::<InlinePolicy>("InlinePolicy", Phase::Identities),
        Kind::of::<Attachment>("Attachment", Phase::Identities),
    ],
};
