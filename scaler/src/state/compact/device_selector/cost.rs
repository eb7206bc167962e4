//! A limit on the memory and time that one evaluation takes. The library counts only iterations.
//!
//! Each operand is wrapped in a call that charges for its size and hands it on, so the limit is met before a
//! large value is built.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, operators};
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, Interrupt};

/// In bytes of operands.
const LIMIT: usize = 1_000_000;
/// What each value counts for, beside its text.
const VALUE_BYTES: usize = 16;
const REGEX_BYTES: usize = 5_000;

// No selector can spell these names.
const ACCUMULATOR: &str = "@result";
const LINEAR: &str = "@linear";
const QUADRATIC: &str = "@quadratic";
const REGEX: &str = "@regex";

thread_local! {
    static SPENT: Cell<usize> = const { Cell::new(0) };
}

struct OverLimit;

impl Interrupt for OverLimit {
    fn is_interrupted(&self) -> bool {
        is_over_limit()
    }
}

pub(super) fn start(context: &mut Context<'_, '_>) {
    SPENT.set(0);
    context.set_interrupt(&OverLimit);
}

/// The result does not tell, as `||` and `&&` can swallow an error.
pub(super) fn is_over_limit() -> bool {
    SPENT.get() > LIMIT
}

pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(LINEAR, LINEAR, vec![DYN_TYPE], |operand| charge(operand, |size| size))?;
    environment
        .add_overload(REGEX, REGEX, vec![DYN_TYPE], |operand| charge(operand, |size| size + REGEX_BYTES))?;
    environment.add_overload(QUADRATIC, QUADRATIC, vec![DYN_TYPE], |operand| {
        charge(operand, |size| size.saturating_mul(size) / VALUE_BYTES)
    })
}

fn charge<'b, 'v>(
    mut operand: Vec<CowVal<'b, 'v>>,
    cost: fn(usize) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let operand = operand.pop().filter(|_| !is_over_limit());
    operand
        .inspect(|operand| SPENT.set(SPENT.get().saturating_add(cost(size(operand.as_ref())))))
        .filter(|_| !is_over_limit())
        .ok_or_else(|| ExecutionError::function_error(LINEAR, "the selector costs too much"))
}

fn size<'v>(value: &(dyn Val + 'v)) -> usize {
    let content = if let Some(text) = value.downcast_ref::<CelString<'v>>() {
        text.inner().len()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes<'v>>() {
        bytes.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList<'v>>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap<'v>>() {
        map.inner().iter().map(|(key, value)| size(key.inner()) + size(&**value)).sum()
    } else {
        value.downcast_ref::<CelOptional<'v>>().and_then(|optional| optional.inner()).map_or(0, size)
    };
    VALUE_BYTES + content
}

/// `None` for a function that neither copies nor searches its operands.
fn charge_for(function: &str) -> Option<&'static str> {
    match function {
        operators::CONDITIONAL
        | operators::LOGICAL_AND
        | operators::LOGICAL_OR
        | operators::NOT_STRICTLY_FALSE
        | operators::INDEX
        | operators::OPT_INDEX
        | operators::OPT_SELECT => None,
        // Their result, or their work, can be many times the size of their operands.
        "replace" | "join" | "split" | "format" | "indexOf" | "lastIndexOf" | "distinct" | "contains"
        | "intersects" | "equivalent" => Some(QUADRATIC),
        "matches" => Some(REGEX),
        _ => Some(LINEAR),
    }
}

fn wrap(operand: &mut IdedExpr, charge: &str) {
    let args = vec![std::mem::take(operand)];
    operand.expr = Expr::Call(CallExpr { func_name: charge.to_owned(), target: None, args });
}

/// Returns how deep the program then is.
pub(super) fn add_charges(program: &mut IdedExpr, environment: &Env) -> usize {
    let mut below = 0;
    let mut visit = |operand: &mut IdedExpr, charge: Option<&str>| {
        below = below.max(add_charges(operand, environment) + usize::from(charge.is_some()));
        charge.into_iter().for_each(|charge| wrap(operand, charge));
    };
    match &mut program.expr {
        Expr::Call(CallExpr { func_name, target, args }) => {
            // The library adds to a macro's accumulator in place, but only while the step keeps its form.
            let is_step = func_name == operators::ADD
                && matches!(args.first().map(|it| &it.expr), Some(Expr::Ident(name)) if name == ACCUMULATOR);
            let charge = charge_for(func_name).filter(|_| !is_step);
            let is_namespace = |target: &IdedExpr| match &target.expr {
                Expr::Ident(name) => {
                    environment.function(&format!("{}.{func_name}", name.trim_start_matches('.'))).is_some()
                }
                _ => false,
            };
            let target = target.as_deref_mut().filter(|target| !is_namespace(target));
            target.into_iter().chain(args).for_each(|operand| visit(operand, charge));
            // These build a value that their operands were not charged for.
            if matches!(func_name.as_str(), "range" | operators::OPT_INDEX | operators::OPT_SELECT) {
                wrap(program, LINEAR);
                below += 1;
            }
        }
        Expr::Comprehension(comprehension) => {
            let it = &mut **comprehension;
            // `cel.bind` copies its value and its result. Any other macro's are charged for step by step.
            let charge = (it.accu_var != ACCUMULATOR).then_some(LINEAR);
            visit(&mut it.accu_init, charge);
            visit(&mut it.result, charge);
            for part in [&mut it.iter_range, &mut it.loop_cond, &mut it.loop_step] {
                visit(part, None);
            }
        }
        Expr::List(list) => list.elements.iter_mut().for_each(|element| visit(element, Some(LINEAR))),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    visit(&mut entry.key, Some(LINEAR));
                    visit(&mut entry.value, Some(LINEAR));
                }
            }
        }
        Expr::Select(select) => visit(&mut select.operand, None),
        // No struct type is declared, so one fails before its fields are evaluated.
        Expr::Struct(_) | Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => {}
    }
    below + 1
}
