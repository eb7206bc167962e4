//! What the scaler and the node agent share.
