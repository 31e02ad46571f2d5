package compat

import (
	"path"
	"strings"
	"testing"
	"time"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
)

type order struct {
	ID   int    `json:"id" avro:"id"`
	Note string `json:"note" avro:"note"`
}

const (
	idField      = `{"name": "id", "type": "int"}`
	optionalNote = `{"name": "note", "type": "string", "default": "none"}`
	requiredNote = `{"name": "note", "type": "string"}`
)

func orderDefinition(fields ...string) string {
	return `{"type": "record", "name": "Order", "fields": [` + strings.Join(fields, ", ") + `]}`
}

func avroOrder(fields ...string) pulsar.Schema {
	return pulsar.NewAvroSchema(orderDefinition(fields...), nil)
}

// Sends a value, and decodes it into target once the topic has been loaded again.
func (f *fixture) roundTrip(schema pulsar.Schema, storedType string, value, target any) {
	f.Helper()
	f.send(f.producer(pulsar.ProducerOptions{Schema: schema}), &pulsar.ProducerMessage{Value: value})
	f.unload()
	stored, err := f.admin.Schemas().GetSchemaInfo(f.topic)
	require.NoError(f, err)
	assert.Equal(f, storedType, stored.Type)
	require.NoError(f, f.receive(f.consumer(pulsar.ConsumerOptions{Schema: schema}), 1)[0].GetSchemaValue(target))
}

func TestARecordArrivesUnchanged(t *testing.T) {
	schemas := map[string]pulsar.Schema{
		"AVRO": avroOrder(idField, requiredNote),
		"JSON": pulsar.NewJSONSchema(orderDefinition(idField, requiredNote), nil),
	}
	forEach(t, schemas, func(f *fixture, schema pulsar.Schema) {
		var received order
		f.roundTrip(schema, path.Base(f.Name()), order{7, "urgent"}, &received)
		assert.Equal(f, order{7, "urgent"}, received)
	})
}

func TestAProtobufMessageArrivesUnchanged(t *testing.T) {
	definition := `{"type": "record", "name": "Duration", "fields": [{"name": "seconds", "type": "long"}]}`
	schemas := map[string]pulsar.Schema{
		"PROTOBUF":        pulsar.NewProtoSchema(definition, nil),
		"PROTOBUF_NATIVE": pulsar.NewProtoNativeSchemaWithMessage(&durationpb.Duration{}, nil),
	}
	forEach(t, schemas, func(f *fixture, schema pulsar.Schema) {
		var received durationpb.Duration
		f.roundTrip(schema, path.Base(f.Name()), durationpb.New(7*time.Second), &received)
		assert.Equal(f, 7*time.Second, received.AsDuration())
	})
}

func TestAPrimitiveArrivesUnchangedAndKeepsOtherTypesOut(t *testing.T) {
	f := setUp(t)
	var received int64
	f.roundTrip(pulsar.NewInt64Schema(nil), "INT64", int64(1)<<60, &received)
	assert.Equal(t, int64(1)<<60, received)
	_, err := f.tryProducer(pulsar.ProducerOptions{Schema: pulsar.NewStringSchema(nil)})
	assert.ErrorContains(t, err, "IncompatibleSchema")
}

func TestEachMessageIsReadWithTheVersionThatWroteIt(t *testing.T) {
	f := setUp(t)
	older, newer := avroOrder(idField), avroOrder(idField, optionalNote)
	// The client names the version only in a batch.
	f.send(f.producer(pulsar.ProducerOptions{Schema: older, BatchingMaxMessages: 10}),
		&pulsar.ProducerMessage{Value: order{ID: 1}},
		&pulsar.ProducerMessage{Value: order{2, "urgent"}, Schema: newer})
	versions, err := f.admin.Schemas().GetAllSchemas(f.topic)
	require.NoError(t, err)
	assert.Len(t, versions, 2)

	consumer := f.consumer(pulsar.ConsumerOptions{Schema: older})
	for _, expected := range []order{{ID: 1}, {2, "urgent"}} {
		var received order
		require.NoError(t, f.receive(consumer, 1)[0].GetSchemaValue(&received))
		assert.Equal(t, expected, received)
	}
}

func TestAStrategyDecidesWhichChangesAreAccepted(t *testing.T) {
	f := setUpNamespace(t)
	setStrategy := func(strategy utils.SchemaCompatibilityStrategy) {
		require.NoError(t, f.admin.Namespaces().SetSchemaCompatibilityStrategy(f.namespaceName(), strategy))
	}
	setStrategy(utils.SchemaCompatibilityStrategyBackward)
	f.producer(pulsar.ProducerOptions{Schema: avroOrder(idField)})
	stricter := pulsar.ProducerOptions{Schema: avroOrder(idField, requiredNote)}
	_, err := f.tryProducer(stricter)
	require.ErrorContains(t, err, "IncompatibleSchema")

	setStrategy(utils.SchemaCompatibilityStrategyForward)
	f.eventually(func(t *assert.CollectT) {
		_, err := f.tryProducer(stricter)
		assert.NoError(t, err)
	})
}
