package compat

import (
	"slices"
	"testing"

	"github.com/apache/pulsar-client-go/pulsar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Ours: it needs two regions
func TestGeoAMessageGoesOnlyToTheRegionsThatItNames(t *testing.T) {
	t.Parallel()
	for _, batchSize := range []uint{0, 10} {
		f := setUpReplicated(t)
		producer := f.producer(pulsar.ProducerOptions{BatchingMaxMessages: batchSize})
		// By itself, since the client lets a message that names regions overtake an open batch.
		f.send(producer, text("everywhere"))
		f.send(producer,
			&pulsar.ProducerMessage{Payload: []byte("local"), DisableReplication: true},
			&pulsar.ProducerMessage{Payload: []byte("east"), ReplicationClusters: []string{east}},
			&pulsar.ProducerMessage{Payload: []byte("west"), ReplicationClusters: []string{west}},
			&pulsar.ProducerMessage{Payload: []byte("both"), ReplicationClusters: []string{east, west}},
		)
		f.awaitReplication()
		f.in[east].expectStored("everywhere", "local", "east", "west", "both")
		f.in[west].expectStored("everywhere", "west", "both")
	}
}

// Ours: Pulsar has no such policy
func TestGeoZeroLossFailsSendsWithTheCauseAndThenTheSameProducerGoesOn(t *testing.T) {
	const cause = "zero-data-loss.*no peer is reachable: west"
	f := setUpReplicated(t)
	switchboard(t, "require_zero_loss", f.namespace)
	producer := f.producer(pulsar.ProducerOptions{SendTimeout: -1, BackOffPolicyFunc: retrySteadily})
	f.send(producer, text("before"))
	join := f.cutLink()
	f.in[west].expectStored("before")
	for _, value := range []string{"in doubt", "refused"} {
		_, err := producer.Send(f.deadline(), text(value))
		require.ErrorIs(t, err, pulsar.ErrProducerBlockedQuotaExceeded)
		require.Regexp(t, cause, err.Error())
	}
	_, err := f.tryProducer(pulsar.ProducerOptions{})
	require.Error(t, err)
	require.Regexp(t, cause, err.Error())

	join()
	f.eventually(func(t *assert.CollectT) {
		stats, err := f.admin.Topics().GetStats(f.topicName())
		require.NoError(t, err)
		assert.Len(t, stats.Publishers, 1)
	})
	f.send(producer, text("after"))
	stored := valuesOf(f.in[west].readAll(pulsar.ReaderOptions{}))
	require.Equal(t, []string{"before", "after"}, slices.DeleteFunc(stored, func(value string) bool { return value == "in doubt" }))
}
