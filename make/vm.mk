VARIANTS ?= networkd network-manager
RUNS ?= 3

.PHONY: vm-program test-vm bench-boot

vm-program: lab-programs
	$(call build_lab_program,slipway-vm)

test-vm: vm-program static-amd64 ## Boot the Debian image in QEMU, as root; SLIPWAY_TEST_K0S=path uses a real k0s
	for variant in $(VARIANTS); do tests/vm/run.sh test $$variant $(if $(filter-out 0,$(KEEP)),--keep) || exit; done

bench-boot: vm-program static-amd64 ## From create to a running pod in QEMU, beside a cloud-init script; RUNS=n
	tests/vm/run.sh bench --runs $(RUNS)
