use evidence::payload::Pointer;
use futures::FutureExt;
use model::{ErrorKind, Result, words};

use super::{Aws, timeouts};

impl Aws {
    fn s3(&self) -> &aws_sdk_s3::Client {
        self.s3.get_or_init(|| {
            let config = aws_sdk_s3::config::Builder::from(&self.sdk).timeout_config(timeouts(15));
            // An endpoint that is named has no host for each bucket.
            aws_sdk_s3::Client::from_conf(
                config
                    .force_path_style(self.sdk.endpoint_url().is_some())
                    .build(),
            )
        })
    }

    /// The object's bytes, if there are at most `most_bytes`.
    pub async fn object(&self, pointer: &Pointer, most_bytes: usize) -> Result<Vec<u8>> {
        let resource = format!(
            "an object in the bucket {}",
            words::clip(&pointer.bucket, 63)
        );
        let request = self
            .s3()
            .get_object()
            .bucket(&pointer.bucket)
            .key(&pointer.key);
        let mut body = self
            .note("s3:GetObject", &resource, request.send().boxed().await)?
            .body;
        let cut_off = |_| {
            ErrorKind::Unanswered.error(format!("S3 stopped sending {resource}."), "Scan again.")
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = body.try_next().await.map_err(cut_off)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > most_bytes {
                let message = format!(
                    "Nixie reads up to {} of {resource}.",
                    words::bytes(most_bytes as u64)
                );
                return Err(ErrorKind::TooLarge.error(message, "Open it in S3."));
            }
        }
        Ok(bytes)
    }
}
