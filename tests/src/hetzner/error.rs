use serde_json::{Value, json};

use crate::http::{Response, json_reply};

pub type Answer<T = Value> = Result<T, ApiError>;

#[derive(Debug)]
pub struct ApiError {
    status: u16,
    code: &'static str,
    message: String,
    details: Value,
}

impl ApiError {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), details: json!({}) }
    }

    pub fn invalid(field: &str, problem: &str) -> Self {
        let details = json!({"fields": [{"name": field, "messages": [problem]}]});
        Self { details, ..Self::new(422, "invalid_input", format!("invalid input in field '{field}'")) }
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(404, "not_found", format!("{what} not found"))
    }

    pub fn over_limit(limit: &str) -> Self {
        let details = json!({"limits": [{"name": limit}]});
        Self { details, ..Self::new(403, "resource_limit_exceeded", format!("{limit} reached")) }
    }

    pub fn body(&self) -> Value {
        json!({"code": self.code, "message": self.message, "details": self.details})
    }

    pub fn response(&self) -> Response {
        json_reply(self.status, &json!({"error": self.body()}))
    }
}
