# Größe
base: &base {count: 3, public: off, mode: 0755}
kind: List
items:
  - <<: *base
    text: |
      one
      two
  - ["a\n", 'b', ~, 1.10, !!str 7]
---
{}
