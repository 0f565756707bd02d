// Without a validator, Swagger UI sends the document nowhere.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#swagger", validatorUrl: null });
