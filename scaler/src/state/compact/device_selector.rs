//! CEL device selectors, with what Kubernetes adds to the language for them.

mod cost;

use std::cmp::Ordering;
use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use cel::extractors::This;
use cel::objects::Opaque;
use cel::{
    Context, DeclarationError, Env, ExecutionError, IdedExpr, ResolveResult, RuntimeOptions, Value,
    extensions,
};
use semver::Version;
use slipway_api::quantity;
use slipway_planner::{Device, DeviceAttribute, DeviceSelector, Name};

/// The API server's limit, which a selector in a file has not passed.
const MOST_BYTES: usize = 10 << 10;
const LONGEST_RANGE: usize = 10_000;
const MOST_ITERATIONS: u64 = 100_000;
const MOST_UNKNOWN_DOMAINS: usize = 8;
/// Whoever may create a claim writes these, and a stack overflow would end the scaler.
const MOST_NESTING: u16 = 32;
/// With its charges. Unless optimised, each level takes 35 KiB of a thread's 2 MiB.
const DEEPEST_PROGRAM: usize = 44;
/// The parser takes up to 256 KiB for each level.
const PARSER_STACK_BYTES: usize = 32 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    for extension in [extensions::bindings, extensions::strings, extensions::sets, cost::extension] {
        environment.add_extension(extension).expect("the extensions go together");
    }
    let lists = extensions::Lists::default().with_max_range_size(LONGEST_RANGE);
    environment.add_library(lists).expect("the extensions go together");
    Arc::new(environment)
});

#[derive(Debug)]
pub(super) struct CelSelector {
    expression: Name,
    /// Most selectors are in pods' own copies of a template, and are never evaluated.
    program: OnceLock<Option<IdedExpr>>,
}

impl CelSelector {
    pub fn new(expression: Name) -> Self {
        Self { expression, program: OnceLock::new() }
    }
}

impl DeviceSelector for CelSelector {
    fn expression(&self) -> &str {
        &self.expression
    }

    fn selects(&self, device: &Device) -> Option<bool> {
        let program = self.program.get_or_init(|| parse(self.expression.clone())).as_ref()?;
        let mut context = context().ok()?;
        cost::start(&mut context);
        // In Kubernetes, a domain that the device lacks is an empty map. Which are asked for shows only by trying.
        let mut unknown_domains = Vec::new();
        loop {
            context.add_variable_from_value("device", value_of(device, &unknown_domains)?);
            match Value::resolve(program, &context) {
                _ if cost::is_over_limit() => return None,
                Ok(Value::Bool(answer)) => return Some(answer),
                Err(ExecutionError::NoSuchKey(key))
                    if !unknown_domains.contains(&key) && unknown_domains.len() < MOST_UNKNOWN_DOMAINS =>
                {
                    unknown_domains.push(key);
                }
                _ => return None,
            }
        }
    }
}

fn parse(expression: Name) -> Option<IdedExpr> {
    if expression.len() > MOST_BYTES {
        return None;
    }
    let parse = move || {
        let mut program = ENVIRONMENT.parser().max_recursion_depth(MOST_NESTING).parse(&expression).ok()?;
        (cost::add_charges(&mut program, &ENVIRONMENT) <= DEEPEST_PROGRAM).then_some(program)
    };
    std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn(parse).ok()?.join().ok()?
}

fn value_of(device: &Device, unknown_domains: &[Arc<String>]) -> Option<Value> {
    let by_domain = |values: Vec<(&Name, Value)>| {
        let mut domains: HashMap<String, HashMap<String, Value>> =
            unknown_domains.iter().map(|domain| (domain.to_string(), HashMap::new())).collect();
        for (name, value) in values {
            let (domain, name) = name.split_once('/').unwrap_or((&device.driver, name));
            domains.entry(domain.to_owned()).or_default().insert(name.to_owned(), value);
        }
        Value::from(domains)
    };
    let attributes = device.attributes.iter().map(|(name, attribute)| {
        let value = match attribute {
            DeviceAttribute::Bool(value) => Value::Bool(*value),
            DeviceAttribute::Int(value) => Value::Int(*value),
            DeviceAttribute::String(text) => Value::from(&**text),
            DeviceAttribute::Version(text) => Ordered::version(text)?,
        };
        Some((name, value))
    });
    let capacity = device.capacity.iter().map(|(name, text)| Some((name, Ordered::quantity(text)?)));
    Some(Value::from(HashMap::from([
        ("driver", Value::from(&*device.driver)),
        // Shareable devices are left out before any selector sees them.
        ("allowMultipleAllocations", Value::Bool(false)),
        ("attributes", by_domain(attributes.collect::<Option<_>>()?)),
        ("capacity", by_domain(capacity.collect::<Option<_>>()?)),
    ])))
}

/// The two types that Kubernetes adds. They share their methods for comparing.
#[derive(Debug, PartialEq, Eq)]
enum Ordered {
    Quantity(slipway_api::Quantity),
    Version(Version),
}

impl Opaque for Ordered {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Version(_) => "kubernetes.Semver",
        }
    }
}

impl Ordered {
    fn quantity(text: &str) -> Option<Value> {
        Some(Value::Opaque(Arc::new(Self::Quantity(quantity(text)?))))
    }

    fn version(text: &str) -> Option<Value> {
        let version = Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? };
        Some(Value::Opaque(Arc::new(Self::Version(version))))
    }

    fn of(value: &Value) -> Option<&Self> {
        let Value::Opaque(opaque) = value else { return None };
        opaque.downcast_ref()
    }

    fn compare(one: &Value, other: &Value) -> Option<Ordering> {
        match (Self::of(one)?, Self::of(other)?) {
            (Self::Quantity(one), Self::Quantity(other)) => Some(one.cmp(other)),
            (Self::Version(one), Self::Version(other)) => Some(one.cmp(other)),
            _ => None,
        }
    }
}

fn context() -> Result<Context<'static, 'static>, DeclarationError> {
    fn result(name: &str, value: Option<Value>) -> ResolveResult {
        value.ok_or_else(|| ExecutionError::function_error(name, "unsuitable argument"))
    }
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let parsers: [(_, _, fn(&str) -> _); 2] =
        [("quantity", "isQuantity", Ordered::quantity), ("semver", "isSemver", Ordered::version)];
    for (name, test, parse) in parsers {
        context.add_function(name, move |text: Arc<String>| result(name, parse(&text)))?;
        context.add_function(test, move |text: Arc<String>| parse(&text).is_some())?;
    }
    type Answer = fn(Ordering) -> Value;
    let comparisons: [(_, Answer); 3] = [
        ("compareTo", |order| Value::Int(order as i64)),
        ("isGreaterThan", |order| order.is_gt().into()),
        ("isLessThan", |order| order.is_lt().into()),
    ];
    for (name, answer) in comparisons {
        context.add_function(name, move |This(one): This<Value>, other: Value| {
            result(name, Ordered::compare(&one, &other).map(answer))
        })?;
    }
    for name in ["major", "minor", "patch", "asInteger"] {
        context.add_function(name, move |This(value): This<Value>| {
            let number = match (name, Ordered::of(&value)) {
                ("major", Some(Ordered::Version(version))) => version.major.try_into().ok(),
                ("minor", Some(Ordered::Version(version))) => version.minor.try_into().ok(),
                ("patch", Some(Ordered::Version(version))) => version.patch.try_into().ok(),
                ("asInteger", Some(Ordered::Quantity(amount))) => Some(amount.units()),
                _ => None,
            };
            result(name, number.map(Value::Int))
        })?;
    }
    Ok(context)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_answer_as_in_kubernetes() {
        let device = Device {
            driver: "gpu.lab".into(),
            attributes: [
                ("model".into(), DeviceAttribute::String("L4 24G".into())),
                ("driverVersion".into(), DeviceAttribute::Version("10.2.0+build".into())),
                ("bus.lab/lanes".into(), DeviceAttribute::Int(16)),
            ]
            .into(),
            capacity: [("memory".into(), "24Gi".into())].into(),
        };
        for (expression, answer) in [
            ("device.driver == 'gpu.lab' && device.attributes['bus.lab'].lanes >= 8", Some(true)),
            ("cel.bind(a, device.attributes['gpu.lab'], a.model.lowerAscii().startsWith('l4'))", Some(true)),
            ("device.attributes['gpu.lab'].model.matches('^(A|H)100')", Some(false)),
            ("device.capacity['gpu.lab'].memory.compareTo(quantity('24576Mi')) == 0", Some(true)),
            ("device.capacity['gpu.lab'].memory == quantity('24576Mi')", Some(true)),
            ("device.capacity['gpu.lab'].memory.isGreaterThan(quantity('40G'))", Some(false)),
            ("device.attributes['gpu.lab'].driverVersion.isGreaterThan(semver('9.0.0'))", Some(true)),
            ("device.attributes['gpu.lab'].driverVersion.minor() == 2", Some(true)),
            ("has(device.attributes['other.lab'].model)", Some(false)),
            ("'other.lab' in device.attributes", Some(false)),
            ("device.attributes['gpu.lab'].?speed.orValue(0) > 1", Some(false)),
            ("device.attributes['other.lab'].model == 'L4'", None),
            ("device.attributes['gpu.lab'].speed > 1", None),
            ("!device.allowMultipleAllocations", Some(true)),
            ("device.driver.replace('.', '-').split('-').join('/') == 'gpu/lab'", Some(true)),
            ("sets.contains(['gpu.lab', 'a'], [device.driver]) && type(device.driver) == string", Some(true)),
            ("lists.range(9).filter(n, n > 6).map(n, {'n': n}).sortBy(m, -m.n)[0].n == 8", Some(true)),
            (
                "device.attributes.exists_one(d, device.attributes[d].exists(name, name == 'lanes'))",
                Some(true),
            ),
            ("optional.of(1).optMap(n, n + 1).value() == 2", Some(true)),
            ("device.driver", None),
            ("device.driver ==", None),
        ] {
            assert_eq!(CelSelector::new(expression.into()).selects(&device), answer, "{expression}");
        }
    }

    #[test]
    fn a_selector_that_would_take_much_memory_or_time_is_refused() {
        let answer = |expression: String| CelSelector::new(expression.into()).selects(&Device::default());
        for (first, step) in [
            ("'ab'", "a + a + a + a"),
            ("[1]", "a + a + a + a"),
            ("1", "[a, a, a, a]"),
            ("1", "{1: a, 2: optional.of(a), 3: a, 4: a}"),
            ("'ab'", "a.replace('', a)"),
            ("'ab'", "a.split('').join(a + a)"),
            ("'ab'", "'%x%x'.format([a, a])"),
            ("[1, 2]", "a.map(each, a + a)"),
        ] {
            let grown = |times: usize| {
                let steps = format!("cel.bind(a, {step}, ").repeat(times);
                format!("cel.bind(a, {first}, {steps}size(a) > 0{}) || true", ")".repeat(times))
            };
            assert!(parse(grown(12).into()).is_some());
            assert_eq!([answer(grown(2)), answer(grown(12))], [Some(true), None], "{step}");
        }
        for (many, expression) in [
            (9000, "lists.range(N).all(n, lists.range(N)[0] == 0)"),
            (9000, "lists.range(N).distinct().size() > 0"),
            (200, "lists.range(N).all(n, 'a'.matches('a'))"),
        ] {
            let answers = [10, many].map(|count| answer(expression.replace('N', &count.to_string())));
            assert_eq!(answers, [Some(true), None], "{expression}");
        }
        let answers = [10_000, 11_000].map(|length| answer(format!("'{}' != ''", "a".repeat(length))));
        assert_eq!(answers, [Some(true), None]);
    }

    #[test]
    fn deep_nesting_is_refused_and_does_not_overflow_the_stack() {
        let answer = |expression: String| CelSelector::new(expression.into()).selects(&Device::default());
        for (depth, expected) in [(20, Some(true)), (200, None)] {
            assert_eq!(answer(format!("{}true{}", "(".repeat(depth), ")".repeat(depth))), expected);
            assert_eq!(answer(format!("1{} > 0", " + 1".repeat(depth))), expected);
        }
        assert_eq!(answer(format!("1{} > 0", " + 1".repeat(28))), None);
        assert_eq!(answer(format!("{}true", "false || ".repeat(200))), Some(true));
    }
}
