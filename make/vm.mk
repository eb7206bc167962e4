VARIANTS ?= networkd network-manager
RUNS ?= 3

.PHONY: test-vm bench-boot

test-vm: lab-programs static-amd64 ## Boot the Debian image in QEMU, as root; SLIPWAY_TEST_K0S=path uses a real k0s
	for variant in $(VARIANTS); do tests/vm/run.sh test $$variant $(if $(filter-out 0,$(KEEP)),--keep) || exit; done

bench-boot: lab-programs static-amd64 ## From create to a running pod in QEMU, beside a cloud-init script; RUNS=n
	tests/vm/run.sh bench --runs $(RUNS)
