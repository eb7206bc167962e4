//! AWS's error codes, sorted by what the caller does next.

use reqwest::StatusCode;
use serde::Deserialize;
use slipway_planner::{CloudError, CloudErrorKind};

use crate::http::{Failure, kind_of_status, quoted};

#[derive(Deserialize)]
struct ErrorBody {
    #[serde(rename = "Code", alias = "__type")]
    code: String,
    #[serde(rename = "Message", alias = "message", default)]
    message: String,
}

/// EC2 wraps its error once more than Auto Scaling does.
#[derive(Deserialize)]
struct Envelope {
    #[serde(rename = "Errors")]
    inner: Option<Box<Envelope>>,
    #[serde(rename = "Error", default)]
    errors: Vec<ErrorBody>,
}

/// `permission` is the call's name in an IAM policy, such as `ec2:RunInstances`.
pub fn failure(permission: &str, status: StatusCode, body: &str) -> Failure {
    let from_xml = quick_xml::de::from_str::<Envelope>(body).ok();
    let from_xml =
        from_xml.and_then(|outer| outer.inner.map_or(outer.errors, |inner| inner.errors).into_iter().next());
    let Some(ErrorBody { code, message }) = from_xml.or_else(|| serde_json::from_str(body).ok()) else {
        return CloudError::new(kind_of_status(status), format!("AWS answered {permission} with {status}"))
            .into();
    };
    let code = quoted(code.rsplit('#').next().unwrap_or_default());
    let message = match code.trim_end_matches("Exception") {
        // AWS's own words may repeat the signed request, with its session token.
        "AuthFailure"
        | "SignatureDoesNotMatch"
        | "InvalidSignature"
        | "IncompleteSignature"
        | "InvalidClientTokenId"
        | "UnrecognizedClient"
        | "ExpiredToken"
        | "RequestExpired" => {
            format!("AWS refused the scaler's credentials ({code}); check them, and the clock")
        }
        "UnauthorizedOperation" | "AccessDenied" => {
            format!(
                "AWS denied {permission} ({code}); allow it in the scaler's IAM policy: {}",
                quoted(&message)
            )
        }
        _ => format!("AWS: {} ({code})", quoted(&message)),
    };
    let kind = kind_of_code(&code).unwrap_or(kind_of_status(status));
    Failure { code, error: CloudError::new(kind, message) }
}

fn kind_of_code(code: &str) -> Option<CloudErrorKind> {
    use CloudErrorKind::*;
    Some(match code.trim_end_matches("Exception") {
        "InsufficientInstanceCapacity"
        | "InsufficientCapacity"
        | "InsufficientHostCapacity"
        | "InsufficientVolumeCapacity"
        | "InsufficientFreeAddressesInSubnet"
        | "UnfulfillableCapacity"
        | "Unsupported"
        | "SpotMaxPriceTooLow" => SoldOut,
        "VcpuLimitExceeded"
        | "InstanceLimitExceeded"
        | "MaxSpotInstanceCountExceeded"
        | "VolumeLimitExceeded" => OverQuota,
        "RequestLimitExceeded" | "Throttling" => Throttled,
        "ScalingActivityInProgress" | "ResourceContention" | "IncorrectInstanceState" => Transient,
        "InvalidInstanceID.NotFound" => Gone,
        _ => return None,
    })
}

/// An instance or a scaling activity that failed after the order was taken explains itself only in prose.
pub fn failure_after_launch(said: &str) -> CloudError {
    let letters: String = said.to_lowercase().chars().filter(char::is_ascii_alphabetic).collect();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| letters.contains(phrase));
    let kind = if says(&["limitexceeded", "vcpulimit", "quota", "countexceeded"]) {
        CloudErrorKind::OverQuota
    } else if says(&[
        "sufficient",
        "nospotcapacity",
        "unfulfillable",
        "spotinstancetermination",
        "freeaddresses",
    ]) {
        CloudErrorKind::SoldOut
    } else {
        CloudErrorKind::Misconfigured
    };
    CloudError::new(kind, format!("AWS: {}", quoted(said)))
}

#[cfg(test)]
mod tests {
    use CloudErrorKind::*;

    use super::*;

    fn read(status: u16, body: &str) -> CloudError {
        failure("ec2:RunInstances", StatusCode::from_u16(status).unwrap(), body).error
    }

    fn ec2(code: &str, message: &str) -> String {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        format!("<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>")
    }

    #[test]
    fn the_code_decides_in_each_service_s_form_of_error() {
        let scaling =
            "<ErrorResponse><Error><Type>Sender</Type><Code>Throttling</Code></Error></ErrorResponse>";
        for (status, body, kind) in [
            (500, ec2("InsufficientInstanceCapacity", ""), SoldOut),
            (400, ec2("InsufficientFreeAddressesInSubnet", ""), SoldOut),
            (400, ec2("VcpuLimitExceeded", ""), OverQuota),
            (503, ec2("RequestLimitExceeded", ""), Throttled),
            (500, ec2("InternalError", ""), OutcomeUnknown),
            (400, ec2("InvalidAMIID.NotFound", ""), Misconfigured),
            (400, scaling.to_owned(), Throttled),
            (400, r#"{"__type": "com.amazon#ThrottlingException", "message": ""}"#.to_owned(), Throttled),
            (502, "<html>bad gateway</html>".to_owned(), OutcomeUnknown),
        ] {
            assert_eq!(read(status, &body).kind, kind, "{body}");
        }
    }

    #[test]
    fn a_refused_signature_does_not_repeat_the_session_token() {
        let error = read(403, &ec2("SignatureDoesNotMatch", "expected x-amz-security-token:hunter2"));
        assert_eq!(
            error.message,
            "AWS refused the scaler's credentials (SignatureDoesNotMatch); check them, and the clock"
        );
    }

    #[test]
    fn late_refusals_tell_stock_from_quota_and_from_mistakes() {
        for (said, kind) in [
            ("We currently do not have sufficient m5.large capacity in the Availability Zone", SoldOut),
            ("Server.InsufficientInstanceCapacity: Insufficient capacity.", SoldOut),
            ("You have requested more vCPU capacity than your current vCPU limit of 8 allows", OverQuota),
            (
                "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state",
                Misconfigured,
            ),
        ] {
            assert_eq!(failure_after_launch(said).kind, kind, "{said}");
        }
    }
}
