module github.com/verbena-ib/verbena

go 1.26.0

require (
	go.yaml.in/yaml/v3 v3.0.6
	golang.org/x/text v0.45.0
	pgregory.net/rapid v1.3.0
)
