//! AWS Signature Version 4, for the one shape of request that KMS takes: a POST to `/`.

use hmac::{Hmac, KeyInit, Mac};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, header};
use sha2::{Digest, Sha256};
use time::OffsetDateTime;
use time::format_description::well_known::Iso8601;
use zeroize::Zeroizing;

use super::AccessKeys;
use super::fault::Fault;

pub(super) const TARGET: &str = "x-amz-target";
const DATE: &str = "x-amz-date";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const MAX_SKEW_SECONDS: u64 = 300;

/// Gives the access key, and the region that it has signed for.
pub(super) fn verify<'a>(
    head: &'a Parts,
    body: &[u8],
    keys: &AccessKeys,
    now: u64,
) -> Result<(&'a str, &'a str), Fault> {
    let text_of = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok());
    let Some(authorization) = text_of(header::AUTHORIZATION.as_str()) else {
        return Err(Fault::new("MissingAuthenticationTokenException", "the request is not signed"));
    };
    let incomplete = || {
        let needed = format!(
            "sign a POST to / with {ALGORITHM}, for the service kms, over host, {DATE} and {TARGET}"
        );
        Fault::new("IncompleteSignatureException", needed)
    };
    let parameter = |name| {
        let mut parameters = authorization.strip_prefix(ALGORITHM)?.split(',');
        parameters.find_map(|each| each.trim().strip_prefix(name))
    };
    let [Some(credential), Some(signed_headers), Some(signature)] =
        ["Credential=", "SignedHeaders=", "Signature="].map(parameter)
    else {
        return Err(incomplete());
    };
    let ((id, scope), date) =
        credential.split_once('/').zip(text_of(DATE)).ok_or_else(incomplete)?;
    let [day, region, "kms", "aws4_request"] = scope.split('/').collect::<Vec<_>>()[..] else {
        return Err(incomplete());
    };
    let covers = |name: &&str| signed_headers.split(';').any(|signed| signed == *name);
    // Sorted, so that no header is named, and hashed, many times over.
    let is_whole = ["host", DATE, TARGET].iter().all(covers)
        && signed_headers.split(';').is_sorted_by(|a, b| a < b);
    if !is_whole || head.method != Method::POST || head.uri != "/" || date.get(..8) != Some(day) {
        return Err(incomplete());
    }

    let unknown = || {
        Fault::new(
            "UnrecognizedClientException",
            "the access key is not in the gateway's credentials",
        )
    };
    let mac =
        mac_of(keys.secret_of(id).ok_or_else(unknown)?, scope, &head.headers, signed_headers, body);
    if !hex::decode(signature)
        .is_ok_and(|signature| mac.is_some_and(|mac| mac.verify_slice(&signature).is_ok()))
    {
        return Err(Fault::new(
            "InvalidSignatureException",
            "the request's signature does not match; check the secret access key",
        ));
    }
    let time = OffsetDateTime::parse(date, &Iso8601::PARSING).map_err(|_| incomplete())?;
    if time.unix_timestamp().abs_diff(now.cast_signed()) > MAX_SKEW_SECONDS {
        return Err(Fault::new(
            "InvalidSignatureException",
            format!(
                "Signature expired: {date} is over {MAX_SKEW_SECONDS} seconds from the gateway's clock"
            ),
        ));
    }
    Ok((id, region))
}

/// Its output is the request's signature.
pub fn mac_of(
    secret: &str,
    scope: &str,
    headers: &HeaderMap,
    signed_headers: &str,
    body: &[u8],
) -> Option<Hmac<Sha256>> {
    let mut canonical = String::from("POST\n/\n\n");
    for name in signed_headers.split(';') {
        let tidy = |value: &header::HeaderValue| {
            Some(value.to_str().ok()?.split_whitespace().collect::<Vec<_>>().join(" "))
        };
        let values = headers.get_all(name).iter().map(tidy).collect::<Option<Vec<_>>>()?;
        canonical += &format!("{name}:{}\n", values.join(","));
    }
    canonical += &format!("\n{signed_headers}\n{}", hex::encode(Sha256::digest(body)));

    let mut key = Zeroizing::new(format!("AWS4{secret}").into_bytes());
    for part in scope.split('/') {
        *key = Hmac::<Sha256>::new_from_slice(&key)
            .ok()?
            .chain_update(part)
            .finalize()
            .into_bytes()
            .to_vec();
    }
    let date = headers.get(DATE)?.to_str().ok()?;
    let statement =
        format!("{ALGORITHM}\n{date}\n{scope}\n{}", hex::encode(Sha256::digest(canonical)));
    Some(Hmac::new_from_slice(&key).ok()?.chain_update(statement))
}
