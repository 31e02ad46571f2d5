package compat

import (
	"reflect"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Sends each key=value. One with no value is a tombstone.
func (f *fixture) put(producer pulsar.Producer, pairs ...string) {
	f.Helper()
	var messages []*pulsar.ProducerMessage
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		// The client discards a lone message that has neither a payload nor a property.
		properties := map[string]string{"pair": pair}
		messages = append(messages, &pulsar.ProducerMessage{Key: key, Payload: []byte(value), Properties: properties})
	}
	f.send(producer, messages...)
}

func (f *fixture) readCompacted() []string {
	f.Helper()
	var pairs []string
	for _, message := range f.readAll(pulsar.ReaderOptions{ReadCompacted: true}) {
		// The client hands over what was compacted out of a batch, as messages with no key or payload.
		if pair := message.Key() + "=" + string(message.Payload()); pair != "=" {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}

func (f *fixture) compact() {
	f.Helper()
	require.NoError(f, f.admin.Topics().Compact(f.topicName()))
	f.eventually(func(t *assert.CollectT) {
		progress, err := f.admin.Topics().CompactStatus(f.topicName())
		require.NoError(t, err)
		assert.Equal(t, utils.SUCCESS, progress.Status, progress.LastError)
	})
}

func TestCompactionKeepsTheLastValueOfEachKey(t *testing.T) {
	f := setUp(t)
	producer := f.producer(pulsar.ProducerOptions{})
	f.put(producer, "a=1", "b=1", "c=1", "a=2", "b=")
	f.compact()
	f.put(producer, "c=2")
	assert.Equal(t, []string{"c=1", "a=2", "c=2"}, f.readCompacted())
	assert.Len(t, f.readAll(pulsar.ReaderOptions{}), 6)
}

func TestCompactionReachesInsideBatches(t *testing.T) {
	forEach(t, compressions, func(f *fixture, compression pulsar.CompressionType) {
		producer := f.producer(pulsar.ProducerOptions{CompressionType: compression, BatchingMaxMessages: 3})
		f.put(producer, "a=1", "b=1", "c=1", "d=1", "d=", "a=2")
		f.compact()
		assert.Equal(f, []string{"b=1", "c=1", "a=2"}, f.readCompacted())
	})
}

func TestAThresholdStartsCompaction(t *testing.T) {
	f := setUpNamespace(t)
	require.NoError(t, f.admin.Namespaces().SetCompactionThreshold(f.namespaceName(), 1))
	f.put(f.producer(pulsar.ProducerOptions{}), "a=1", "b=1", "a=2")
	f.eventually(func(t *assert.CollectT) { assert.Equal(t, []string{"b=1", "a=2"}, f.readCompacted()) })
}

func TestATableViewStartsCompleteAndFollowsChanges(t *testing.T) {
	f := setUp(t)
	schema := pulsar.NewStringSchema(nil)
	producer := f.producer(pulsar.ProducerOptions{Schema: schema})
	f.put(producer, "a=1", "b=1", "a=2", "gone=1", "gone=")
	f.compact()
	f.put(producer, "c=1")
	table, err := f.client.CreateTableView(pulsar.TableViewOptions{
		Topic: f.topic, Schema: schema, SchemaValueType: reflect.TypeFor[*string](),
	})
	require.NoError(t, err)
	defer table.Close()
	contents := func() (pairs []string) {
		// Entries returns the very map that the client goes on writing to.
		assert.NoError(t, table.ForEach(func(key string, value any) error {
			pairs = append(pairs, key+"="+*value.(*string))
			return nil
		}))
		return pairs
	}
	assert.ElementsMatch(t, []string{"a=2", "b=1", "c=1"}, contents())
	f.put(producer, "a=3", "b=")
	f.eventually(func(t *assert.CollectT) { assert.ElementsMatch(t, []string{"a=3", "c=1"}, contents()) })
}

// Ours: Pulsar keeps one version of a key
func TestAPolicyKeepsTheLastVersionsOfEachKey(t *testing.T) {
	f := setUpNamespace(t)
	f.postPolicy("compactionVersions", "2")
	f.put(f.producer(pulsar.ProducerOptions{}), "a=1", "b=1", "a=2", "a=3")
	f.compact()
	assert.Equal(t, []string{"b=1", "a=2", "a=3"}, f.readCompacted())
}
