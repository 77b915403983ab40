//! The operations on the settings that are only stored, and on those that a bucket never has.

use aws_protocol::{from_stored_properties, to_json};
use base::Result;
use serde_json::{Value, json};

use crate::{
    S3,
    api::{Call, model::*},
    definitions::Setting,
};

/// Defines the operations of each setting. A member in brackets holds the setting in a request or in a reply.
macro_rules! operations {
    ($($setting:ident {
        $get:ident($get_input:ty) -> $output:ident $([$wrapper:literal])?,
        $put:ident($put_input:ty [$member:ident]),
        $($delete:ident($delete_input:ty),)?
    })*) => {$(
        pub async fn $get(s3: &S3, call: &Call<'_>, input: $get_input) -> Result<$output> {
            let value = s3.setting(&call.caller, &input.bucket, Setting::$setting)?;
            $(let value = json!({ $wrapper: value });)?
            from_stored_properties(&value)
        }

        pub async fn $put(s3: &S3, call: &Call<'_>, input: $put_input) -> Result<()> {
            s3.set_setting(&call.caller, &input.bucket, Setting::$setting, to_json(input.$member)).await
        }

        $(pub async fn $delete(s3: &S3, call: &Call<'_>, input: $delete_input) -> Result<()> {
            s3.set_setting(&call.caller, &input.bucket, Setting::$setting, Value::Null).await
        })?
    )*};
}

operations! {
    Acceleration {
        get_bucket_accelerate_configuration(GetBucketAccelerateConfigurationRequest)
            -> GetBucketAccelerateConfigurationOutput,
        put_bucket_accelerate_configuration(PutBucketAccelerateConfigurationRequest[accelerate_configuration]),
    }
    Cors {
        get_bucket_cors(GetBucketCorsRequest) -> GetBucketCorsOutput,
        put_bucket_cors(PutBucketCorsRequest[cors_configuration]),
        delete_bucket_cors(DeleteBucketCorsRequest),
    }
    Encryption {
        get_bucket_encryption(GetBucketEncryptionRequest)
            -> GetBucketEncryptionOutput["ServerSideEncryptionConfiguration"],
        put_bucket_encryption(PutBucketEncryptionRequest[server_side_encryption_configuration]),
        delete_bucket_encryption(DeleteBucketEncryptionRequest),
    }
    Logging {
        get_bucket_logging(GetBucketLoggingRequest) -> GetBucketLoggingOutput,
        put_bucket_logging(PutBucketLoggingRequest[bucket_logging_status]),
    }
    Ownership {
        get_bucket_ownership_controls(GetBucketOwnershipControlsRequest)
            -> GetBucketOwnershipControlsOutput["OwnershipControls"],
        put_bucket_ownership_controls(PutBucketOwnershipControlsRequest[ownership_controls]),
        delete_bucket_ownership_controls(DeleteBucketOwnershipControlsRequest),
    }
    PublicAccessBlock {
        get_public_access_block(GetPublicAccessBlockRequest)
            -> GetPublicAccessBlockOutput["PublicAccessBlockConfiguration"],
        put_public_access_block(PutPublicAccessBlockRequest[public_access_block_configuration]),
        delete_public_access_block(DeletePublicAccessBlockRequest),
    }
    RequestPayment {
        get_bucket_request_payment(GetBucketRequestPaymentRequest) -> GetBucketRequestPaymentOutput,
        put_bucket_request_payment(PutBucketRequestPaymentRequest[request_payment_configuration]),
    }
    Versioning {
        get_bucket_versioning(GetBucketVersioningRequest) -> GetBucketVersioningOutput,
        put_bucket_versioning(PutBucketVersioningRequest[versioning_configuration]),
    }
    Website {
        get_bucket_website(GetBucketWebsiteRequest) -> GetBucketWebsiteOutput,
        put_bucket_website(PutBucketWebsiteRequest[website_configuration]),
        delete_bucket_website(DeleteBucketWebsiteRequest),
    }
}

/// No operation sets replication, so no bucket has it.
pub async fn get_bucket_replication(s3: &S3, call: &Call<'_>, input: GetBucketReplicationRequest) -> Result<()> {
    s3.bucket(&call.caller, "s3:GetReplicationConfiguration", &input.bucket, None)?;
    Err(errors::REPLICATION_CONFIGURATION_NOT_FOUND_ERROR.error("The replication configuration was not found"))
}

/// No operation sets an object lock, so no bucket has one.
pub async fn get_object_lock_configuration(
    s3: &S3,
    call: &Call<'_>,
    input: GetObjectLockConfigurationRequest,
) -> Result<()> {
    s3.bucket(&call.caller, "s3:GetBucketObjectLockConfiguration", &input.bucket, None)?;
    let why = "Object Lock configuration does not exist for this bucket";
    Err(errors::OBJECT_LOCK_CONFIGURATION_NOT_FOUND_ERROR.error(why))
}
