// Uploads a log, bounds a sequence and verifies its certificate.
// `go generate` makes the client from the OpenAPI document; then `go run . LOG`.
package main

//go:generate openapi-generator-cli generate -i ../../openapi/openapi.json -g go -o cautio -p packageName=cautio,useOneOfDiscriminatorLookup=true,withGoMod=false --global-property apis,models,supportingFiles,apiTests=false,apiDocs=false,modelDocs=false

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"

	"example/cautio"
)

func main() {
	config, ctx := cautio.NewConfiguration(), context.Background()
	config.Servers = cautio.ServerConfigurations{{URL: "http://127.0.0.1:8000"}}
	if url := os.Getenv("CAUTIO_URL"); url != "" {
		config.Servers[0].URL = url
	}
	if key := os.Getenv("CAUTIO_API_KEY"); key != "" {
		ctx = context.WithValue(ctx, cautio.ContextAccessToken, key)
	}
	api := cautio.NewAPIClient(config).DefaultAPI

	file, err := os.Open(os.Args[1])
	check(err)
	dataset, _, err := api.UploadDataset(ctx).File(file).Execute()
	check(err)

	lipschitz := cautio.NewLimits()
	lipschitz.SetDynamics(0.85)
	lipschitz.SetReward(1.2)
	question := cautio.NewBoundRequest()
	question.SetInitialState([]float64{0.22, 0.27})
	question.SetActions([]cautio.Choice{{String: cautio.PtrString("dose")}, {String: cautio.PtrString("rest")}})
	question.SetDataset(dataset.Id)
	question.SetLipschitz(*lipschitz)
	question.SetUpper(true)
	answer, _, err := api.Bounds(ctx).BoundRequest(*question).Execute()
	check(err)

	proof := cautio.NewVerifyRequest(answer.GetCertificate())
	proof.SetDataset(dataset.Id)
	verdict, _, err := api.CertificatesVerify(ctx).VerifyRequest(*proof).Execute()
	check(err)

	check(json.NewEncoder(os.Stdout).Encode(map[string]any{
		"lower_bound": answer.GetLowerBound(),
		"upper_bound": answer.GetUpperBound(),
		"valid":       verdict.Valid,
	}))
}

func check(err error) {
	var refusal *cautio.GenericOpenAPIError
	if errors.As(err, &refusal) {
		log.Fatalf("%v: %s", err, refusal.Body())
	} else if err != nil {
		log.Fatal(err)
	}
}
