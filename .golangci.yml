version: "2"

formatters:
  enable: [gofmt]

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, intrange, misspell, nilnesserr, nolintlint, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    # Imports point down the list in docs/architecture.md. Tests may use any part.
    depguard:
      rules:
        capture:
          files: ["${base-path}/capture/**", "!$test"]
          deny:
            - { pkg: weir/features, desc: capture is the lowest layer }
            - { pkg: weir/label, desc: capture is the lowest layer }
            - { pkg: weir/datasets, desc: capture is the lowest layer }
            - { pkg: weir/models, desc: capture is the lowest layer }
            - { pkg: weir/infer, desc: capture is the lowest layer }
            - { pkg: weir/train, desc: capture is the lowest layer }
        features:
          files: ["${base-path}/features/**", "!$test"]
          list-mode: strict
          allow: [$gostd, weir/features, weir/capture$, weir/capture/packet]
        label:
          files: ["${base-path}/label/**", "!$test"]
          deny:
            - { pkg: weir/capture/files, desc: label knows no files of packets }
            - { pkg: weir/capture/pcap, desc: label knows no files of packets }
            - { pkg: weir/datasets, desc: a higher layer }
            - { pkg: weir/models, desc: a higher layer }
            - { pkg: weir/infer, desc: a higher layer }
            - { pkg: weir/train, desc: a higher layer }
        datasets:
          files: ["${base-path}/datasets/**", "!$test"]
          deny:
            - { pkg: weir/capture, desc: datasets knows no packets }
            - { pkg: weir/models, desc: a higher layer }
            - { pkg: weir/infer, desc: a higher layer }
            - { pkg: weir/train, desc: a higher layer }
        models:
          files: ["${base-path}/models/**", "!$test"]
          deny:
            - { pkg: weir/infer, desc: a higher layer }
            - { pkg: weir/train, desc: a higher layer }
        infer:
          files: ["${base-path}/infer/**", "!$test"]
          deny:
            - { pkg: weir/datasets, desc: infer knows no Parquet }
            - { pkg: weir/train, desc: a higher layer }
        train:
          files: ["${base-path}/train/**", "!$test"]
          deny:
            - { pkg: weir/capture, desc: train knows no packets }
        libraries:
          files: ["${base-path}/{capture,features,label,datasets,models,infer,train}/**", "!$test"]
          list-mode: lax
          allow: [weir/internal/heap, weir/internal/kafka, weir/internal/libpcap, weir/internal/report, weir/internal/store, weir/internal/tlsconfig, weir/internal/version]
          deny:
            - { pkg: weir/internal, desc: the libraries use only its leaf packages }
        leaves:
          files: ["${base-path}/internal/{config,heap,kafka,libpcap,progress,report,store,tlsconfig,version}/**", "!$test"]
          list-mode: lax
          allow: [weir/internal/tlsconfig, weir/internal/version]
          deny:
            - { pkg: weir/, desc: plumbing imports no layer }
        oracle:
          files: ["!$test", "!**/internal/testpacket/**"]
          deny:
            - { pkg: github.com/google/gopacket, desc: gopacket is for tests }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
