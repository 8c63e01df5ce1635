package picture

import (
	"bytes"
	"encoding/binary"
)

// orientation is the EXIF tag, from 1 to 8, that says how the stored pixels are turned or mirrored.
type orientation int

func (o orientation) swap(a, b int) (int, int) {
	if o >= 5 {
		return b, a
	}
	return a, b
}

// stored returns where the file has a pixel of the upright image, which has the given size.
func (o orientation) stored(x, y, width, height int) (int, int) {
	if o == 2 || o == 3 || o == 6 || o == 7 {
		x = width - 1 - x
	}
	if o == 3 || o == 4 || o == 7 || o == 8 {
		y = height - 1 - y
	}
	return o.swap(x, y)
}

// skip returns data without its first n bytes.
func skip(data []byte, n uint64) []byte { return data[min(n, uint64(len(data))):] }

// exifOf returns the file from the start of its EXIF block on, or nil.
func exifOf(format string, data []byte) []byte {
	const exifPrefix = "Exif\x00\x00"
	switch format {
	case "jpeg":
		const app1, startOfScan = 0xe1, 0xda
		for data = skip(data, 2); len(data) >= 4 && data[0] == 0xff && data[1] != startOfScan; {
			if exif, ok := bytes.CutPrefix(data[4:], []byte(exifPrefix)); ok && data[1] == app1 {
				return exif
			}
			if data[1] == 0xff { // padding
				data = data[1:]
			} else {
				data = skip(data, 2+uint64(binary.BigEndian.Uint16(data[2:])))
			}
		}
	case "png":
		for data = skip(data, 8); len(data) >= 8; data = skip(data, 12+uint64(binary.BigEndian.Uint32(data))) {
			if string(data[4:8]) == "eXIf" {
				return data[8:]
			}
		}
	case "webp":
		for data = skip(data, 12); len(data) >= 8; data = skip(data, 8+(uint64(binary.LittleEndian.Uint32(data[4:]))+1)&^1) {
			if string(data[:4]) == "EXIF" {
				return bytes.TrimPrefix(data[8:], []byte(exifPrefix))
			}
		}
	}
	return nil
}

// orientationOf searches the first directory of a TIFF structure. Viewers ignore a damaged one, and so does this.
func orientationOf(tiff []byte) orientation {
	const upright, orientationTag, entrySize = 1, 0x0112, 12
	if len(tiff) < 8 {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if string(tiff[:2]) == "II" {
		order = binary.LittleEndian
	}
	directory := skip(tiff, uint64(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return upright
	}
	for i := range uint64(order.Uint16(directory)) {
		if entry := skip(directory, 2+i*entrySize); len(entry) >= entrySize && order.Uint16(entry) == orientationTag {
			if o := orientation(order.Uint16(entry[8:])); o >= 1 && o <= 8 {
				return o
			}
		}
	}
	return upright
}
